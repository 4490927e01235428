"""Renders the Tokios connector's configuration, in the schema of the vendor's reference."""

import json

from ...module_utils.contract.legacy import Doc
from ...module_utils.host.access.connector import TOKIOS_CONFIG
from ..planning import access_rules
from ..planning.fleet import HostPlan
from ..planning.schema import Tokios
from ..prepare.common import proxy_environment
from . import proxy
from .network import Bundle, Network

VENDOR_DEFAULT_CAP = 8


def _upstream(port: int, key: str | None) -> Doc:
    """With no key, the host fills in its engine's."""
    paths = [f"/{path}" for path in (*proxy.PATHS, "models")]
    return {"BaseUrl": f"http://127.0.0.1:{port}/v1", "AllowedPaths": paths, "ApiKey": key}


def tasks(host: HostPlan, tokios: Tokios, network: Network) -> dict[str, str]:
    """The models that the connector offers, without their aliases."""
    if not tokios.gateway_key:
        return {name: each["release"]["task"] for name, each in network.servers(host.name).items()}
    everything = {name: task for each in network.hosts.values() for name, task in each["models"].items()}
    return {name: everything[name] for name in access_rules.allowed(host.keys[tokios.gateway_key], everything)}


def bundle(host: HostPlan, tokios: Tokios, network: Network) -> Bundle | None:
    offered = tasks(host, tokios, network)
    releases = [] if tokios.gateway_key else [each["release"] for each in network.servers(host.name).values()]
    if tokios.gateway_key:
        key = host.keys[tokios.gateway_key]
        names = sorted({name for each in network.hosts.values() for name in each["names"]})
        routes = dict.fromkeys(access_rules.allowed(key, names), "gateway")
        upstreams = {"gateway": _upstream(access_rules.local_port(host), key.key)}
        slots = sum(each["slots"] for each in network.hosts.values() if set(each["names"]) & set(routes))
    else:
        routes = {name: each["slug"] for each in releases for name in (each["name"], *each["aliases"])}
        upstreams = {each["slug"]: _upstream(each["port"], None) for each in releases}
        slots = network.hosts[host.name]["slots"]
    if not routes:
        return None
    section = {
        "ConnectorId": tokios.id,
        "Token": tokios.token,
        **({"ServerUrl": tokios.server_url} if tokios.server_url else {}),
        # An engine queues what it has no slot for, which is kinder than the connector's 503.
        "ConcurrencyCap": tokios.concurrency or max(2 * slots, VENDOR_DEFAULT_CAP),
        "Routes": [{"Model": name, "UpstreamId": upstream} for name, upstream in sorted(routes.items())],
        "Upstreams": dict(sorted(upstreams.items())),
    }
    proof = {
        "url": tokios.public_url,
        "deployments": sorted(tokios.deployments.get(name, name) for name in offered if offered[name] == "chat"),
        "proxy": proxy_environment(host.settings),
        "engine_secrets": sorted(each["secret_version"] for each in releases),
    }
    return Bundle(
        "connector",
        {},
        "".join(f"offers {name} to Tokios\n" for name in sorted(routes)),
        {TOKIOS_CONFIG: json.dumps({"Connector": section})},
        proof=proof,
        proof_secrets={"client_key": tokios.client_key or "", "token": tokios.token or ""},
    )
