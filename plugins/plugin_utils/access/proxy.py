"""Renders a host's HAProxy."""

import base64
import hashlib
import zlib
from pathlib import Path

from ...module_utils.contract.legacy import Doc
from ...module_utils.host.access import carrier
from ...module_utils.host.access import proxy as on_host
from ...module_utils.host.serving import door
from .. import kit
from ..planning import access_rules
from ..planning.fleet import HostPlan
from ..planning.schema import Key
from ..prepare.common import version
from .network import Bundle, Network

PATHS = ["chat/completions", "completions", "embeddings", "responses", "messages", "messages/count_tokens"]
ERRORS = [
    (400, "bad_request", "The request is not valid HTTP."),
    (404, "not_found", "There is no such route."),
    (408, "request_timeout", "The request did not arrive in time."),
    (500, "internal_error", "The gateway failed."),
    (502, "bad_gateway", "A replica broke off its reply."),
    (503, "unavailable", "No replica of this model is serving."),
    (504, "timeout", "The replica did not reply in time."),
]
SCRIPTS = ("body", "common", "door", "gateway")


def _replicas(hosts: list[str], doors: dict[str, Doc]) -> list[Doc]:
    """A replica's number places it on the hash ring. Taken from its name, it keeps its conversations as others come."""
    found: dict[int, Doc] = {}
    for name in hosts:
        number = zlib.crc32(name.encode()) % (1 << 19) + 1
        while number in found:
            number += 1
        found[number] = {"id": kit.slug(name), "number": number, "door": doors.get(name)}
    return list(found.values())


def _fingerprint(certificate: str) -> str:
    return hashlib.sha256(base64.b64decode(certificate.split("-----")[2])).hexdigest().upper()


def configuration(routes: dict[str, list[str]], peers: Doc, **values: object) -> dict[str, str]:
    """`routes` has each name's hosts. One that is not among the peers' `doors` is this host."""
    pools = [
        {"id": f"model-{kit.slug(name)}", "name": name, "replicas": _replicas(hosts, peers["doors"])}
        for name, hosts in routes.items()
    ]
    places = {
        "run": on_host.RUN,
        "folder": on_host.BUNDLE.folder,
        "admitted": door.ADMITTED,
        "carrier": on_host.CARRIER,
    }
    fixed: Doc = {
        "max_body": carrier.MAX_BODY,
        "errors": ERRORS,
        "paths": [f"/v1/{path}" for path in PATHS],
        "pools": pools,
    }
    monitors, watched = peers.get("monitors", {}), peers.get("watched", {})
    fixed["monitors"] = [_fingerprint(each) for each in monitors.values()]
    fixed["only_monitors"] = [_fingerprint(each) for name, each in monitors.items() if name not in peers["gateways"]]
    fixed["watched"] = {kit.slug(name): each for name, each in watched.items()}
    return {
        "haproxy.cfg": kit.render("proxy/haproxy.cfg.j2", **(places | fixed | values)),
        "routes.map": "".join(f"{pool['name']} {pool['id']}\n" for pool in pools),
        "gateways.pem": "".join((peers["gateways"] | monitors).values()),
        **{f"door-{kit.slug(name)}.pem": each["certificate"] for name, each in (peers["doors"] | watched).items()},
        **{f"{name}.lua": (kit.ROOT / f"templates/proxy/{name}.lua").read_text(encoding="utf-8") for name in SCRIPTS},
    }


def access_list(keys: dict[str, Key], names: list[str]) -> str:
    lines = [f"model {name}" for name in names]
    for name, each in keys.items():
        digest = hashlib.sha256(each.key.encode()).hexdigest().upper()
        lines.append(" ".join(["key", digest, name, str(each.rate_limit or 0), *access_rules.allowed(each, names)]))
    return "".join(f"{line}\n" for line in lines)


def _monitoring(host: HostPlan, network: Network, before: Doc) -> Doc:
    """The monitors that this host's door admits, and the doors that it reads as a monitor."""
    monitors, watched = {}, {}
    for name, described in sorted(network.hosts.items()) if host.is_watched else []:
        if name == host.name or not (described["monitor"] or (host.is_monitor and described["watched"])):
            continue
        certificate = network.access(name).get("certificate")
        if described["monitor"] and (pinned := certificate or before.get("monitors", {}).get(name)):
            monitors[name] = pinned
        if host.is_monitor and certificate:
            watched[name] = {
                "address": network.address(name),
                "port": described["door_port"],
                "certificate": certificate,
            }
        elif host.is_monitor and name in before.get("watched", {}):
            watched[name] = before["watched"][name]
    return {key: each for key, each in (("monitors", monitors), ("watched", watched)) if each}


def _peers(host: HostPlan, network: Network) -> Doc:
    """Hosts that this run has not looked at stay as they were."""
    before, doors, gateways = network.remembered(host.name, "proxy"), {}, {}
    serves = bool(network.names(host.name))
    for name, described in network.hosts.items():
        wanted_door, wanted_gateway = host.is_gateway, serves and described["gateway"]
        if name == host.name or not (wanted_door or wanted_gateway):
            continue
        facts = network.access(name)
        if wanted_gateway and (pinned := facts.get("certificate") or before.get("gateways", {}).get(name)):
            gateways[name] = pinned
        if wanted_door and facts.get("certificate"):
            place = {"address": network.address(name), "port": described["door_port"]}
            doors[name] = {**place, "certificate": facts["certificate"], "names": network.names(name)}
        elif wanted_door and (known := before.get("doors", {}).get(name)):
            doors[name] = {**known, "names": sorted({*known["names"], *described["names"]})}
    return {
        "doors": {name: each for name, each in sorted(doors.items()) if each["names"]},
        "gateways": dict(sorted(gateways.items())),
        **_monitoring(host, network, before),
    }


def _routes(host: HostPlan, network: Network, doors: dict[str, Doc]) -> dict[str, list[str]]:
    offered = {name: each["names"] for name, each in doors.items()} | {host.name: network.names(host.name)}
    coming = [name for each in network.hosts.values() for name in each["names"]] if host.is_gateway else []
    names = sorted({*coming, *(name for each in offered.values() for name in each)}) if host.has_entrance else []
    return {name: sorted(each for each in offered if name in offered[each]) for name in names}


def _binds(host: HostPlan, everywhere: str) -> list[str]:
    settings = host.settings
    first = (everywhere if host.is_open else "127.0.0.1:{}").format(settings.gateway_port)
    if not settings.gateway_certificate:
        return [first]
    plain = [f"127.0.0.1:{access_rules.local_port(host)}"] if settings.tokios and settings.tokios.gateway_key else []
    return [f"{first} ssl crt {on_host.BUNDLE.folder}/public.pem alpn http/1.1", *plain]


def bundle(host: HostPlan, network: Network, folder: Path) -> Bundle:
    facts, peers = network.access(host.name), _peers(host, network)
    routes = _routes(host, network, peers["doors"])
    everywhere = ":::{} v4v6" if facts["ipv6"] else "0.0.0.0:{}"
    files = configuration(
        routes,
        peers,
        door_bind=everywhere.format(host.settings.door_port) if peers["gateways"] or "monitors" in peers else "",
        metrics_port=host.settings.metrics_port,
        binds=_binds(host, everywhere) if host.has_entrance else [],
        patient_reload=version(facts["haproxy"]) >= (2, 6),
    )
    # So that a new identity is taken up.
    files["certificate.pem"] = facts["certificate"]
    keys = host.keys if host.has_entrance else {}
    secrets = {on_host.ACCESS: access_list(keys, list(routes))} if host.has_entrance else {}
    if host.has_entrance and host.settings.gateway_certificate:
        from ..planning import certificate

        secrets["public.pem"] = certificate.load(host.settings, folder)[1]
    lines = [f"admits the gateway {name}" for name in peers["gateways"]]
    lines += [f"admits the monitor {name}" for name in peers.get("monitors", {})]
    lines += [f"reads the metrics of {name}" for name in peers.get("watched", {})]
    lines += [f"routes {name} to {', '.join(hosts) or 'no host'}" for name, hosts in routes.items()]
    lines += [
        f"key {name} may use {', '.join(access_rules.allowed(each, routes)) or 'nothing'}"
        for name, each in keys.items()
    ]
    return Bundle("proxy", files, "".join(f"{line}\n" for line in lines), secrets, peers)


def serving_replicas(host: HostPlan, network: Network) -> dict[str, str]:
    """Those that the host's health checks have to reach, by HAProxy's name for each."""
    peers = _peers(host, network)
    places = {name: f"{name} at {each['address']} port {each['port']}" for name, each in peers["doors"].items()}
    exporters = {
        f"metrics-{kit.slug(name)}/door": f"the metrics of {name} at {each['address']} port {each['port']}"
        for name, each in peers.get("watched", {}).items()
        if network.access(name)
    }
    return exporters | {
        f"model-{kit.slug(model)}/{kit.slug(name)}": f"{model} on {place}"
        for name, place in ((places | {host.name: host.name}) if host.has_entrance else {}).items()
        if network.access(name)
        for model in network.served(name, healthy=True)
    }
