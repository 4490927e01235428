"""Renders the Tokios connector's configuration, in the schema of the vendor's reference."""

import json
from dataclasses import dataclass, field

from ...module_utils.contract.access import TOKIOS_CONFIG, ConnectorPeers, Proof, Service
from ...module_utils.contract.dispatch import TEXT_ROUTES
from ...module_utils.contract.words import FreeForm
from ..planning import access_rules
from ..planning.plans import HostPlan
from ..planning.schema import Key, Tokios
from ..prepare.common import proxy_environment
from .network import Network
from .publication import Publication

VENDOR_DEFAULT_CAP = 8


@dataclass
class Offer:
    """What a connector offers, and where it finds that."""

    # Each name's upstream, and each upstream's settings.
    routes: dict[str, str]
    upstreams: dict[str, FreeForm]
    # Each model's task, without the aliases.
    tasks: dict[str, str]
    slots: int
    # The versions of the keys that the host fills in.
    engine_secrets: list[str] = field(default_factory=list)


def _upstream(port: int, key: str | None) -> FreeForm:
    """Describe an upstream on loopback. With no key, the host fills in its engine's."""
    paths = [f"/{path}" for path in (*TEXT_ROUTES, "models")]
    return {"BaseUrl": f"http://127.0.0.1:{port}/v1", "AllowedPaths": paths, "ApiKey": key}


def _through_the_gateway(host: HostPlan, key: Key, network: Network) -> Offer:
    fleet = list(network.hosts.values()) if host.is_gateway else [network.hosts[host.name]]
    names = access_rules.allowed(key, sorted({*host.routes, *(name for each in fleet for name in each["names"])}))
    tasks = {name: task for each in fleet for name, task in each["models"].items()}
    return Offer(
        routes=dict.fromkeys(names, "gateway"),
        upstreams={"gateway": _upstream(access_rules.local_port(host), key.key)},
        tasks={name: tasks[name] for name in access_rules.allowed(key, tasks)},
        slots=sum(each["slots"] for each in fleet if set(each["names"]) & set(names)),
    )


def _own_servers(host: HostPlan, network: Network) -> Offer:
    releases = [each["release"] for each in network.servers(host.name).values()]
    return Offer(
        routes={name: each["slug"] for each in releases for name in (each["name"], *each["aliases"])},
        upstreams={each["slug"]: _upstream(each["port"], None) for each in releases},
        tasks={each["name"]: each["task"] for each in releases},
        slots=network.hosts[host.name]["slots"],
        engine_secrets=sorted(each["secret_version"] for each in releases),
    )


def _configuration(tokios: Tokios, offer: Offer) -> str:
    section = {
        "ConnectorId": tokios.id,
        "Token": tokios.token,
        **({"ServerUrl": tokios.server_url} if tokios.server_url else {}),
        # An engine queues what it has no slot for, which is kinder than the connector's 503.
        "ConcurrencyCap": tokios.concurrency or max(2 * offer.slots, VENDOR_DEFAULT_CAP),
        "Routes": [{"Model": name, "UpstreamId": upstream} for name, upstream in sorted(offer.routes.items())],
        "Upstreams": dict(sorted(offer.upstreams.items())),
    }
    return json.dumps({"Connector": section})


def publication(host: HostPlan, tokios: Tokios, network: Network) -> Publication | None:
    """Render the connector's file, unless it has nothing to offer."""
    if tokios.gateway_key:
        offer = _through_the_gateway(host, host.keys[tokios.gateway_key], network)
    else:
        offer = _own_servers(host, network)
    if not offer.routes:
        return None
    proof = Proof(
        url=tokios.public_url,
        deployments=sorted(tokios.deployments.get(name, name) for name, task in offer.tasks.items() if task == "chat"),
        proxy=proxy_environment(host.settings),
        engine_secrets=offer.engine_secrets,
    )
    return Publication(
        Service.CONNECTOR,
        files={},
        summary="".join(f"offers {name} to Tokios\n" for name in sorted(offer.routes)),
        peers=ConnectorPeers(),
        secrets={TOKIOS_CONFIG: _configuration(tokios, offer)},
        proof=proof,
        proof_secrets={"client_key": tokios.client_key or "", "token": tokios.token or ""},
    )
