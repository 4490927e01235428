"""Renders a host's HAProxy."""

import base64
import hashlib
import zlib
from pathlib import Path
from typing import NamedTuple

from ...module_utils.contract import access, dispatch
from ...module_utils.contract.access import ACCESS_LIST, PROXY, Door, ModelDoor, ProxyPeers, Service
from .. import kit
from ..planning import access_rules
from ..planning.plans import HostPlan
from ..planning.schema import Key
from ..prepare.common import version
from . import catalog
from .network import Network
from .publication import Publication

ERRORS = [
    (400, "bad_request", "The request is not valid HTTP."),
    (404, "not_found", "There is no such route."),
    (408, "request_timeout", "The request did not arrive in time."),
    (500, "internal_error", "The gateway failed."),
    (502, "bad_gateway", "A replica broke off its reply."),
    (503, "unavailable", "No replica of this model is serving."),
    (504, "timeout", "The replica did not reply in time."),
]


class Replica(NamedTuple):
    id: str
    # Its place on the hash ring.
    number: int
    # None for this host's own server.
    door: ModelDoor | None


class Pool(NamedTuple):
    """The replicas that answer to one name."""

    id: str
    name: str
    replicas: list[Replica]


def _replicas(hosts: list[str], doors: dict[str, ModelDoor]) -> list[Replica]:
    """Number each host by its name, so that it keeps its conversations as others come and go."""
    found: dict[int, Replica] = {}
    for name in hosts:
        number = zlib.crc32(name.encode()) % (1 << 19) + 1
        while number in found:
            number += 1
        found[number] = Replica(kit.slug(name), number, doors.get(name))
    return list(found.values())


def _fingerprint(certificate: str) -> str:
    return hashlib.sha256(base64.b64decode(certificate.split("-----")[2])).hexdigest().upper()


def hosts_of(routes: dict[str, list[str]]) -> list[str]:
    return sorted({host for hosts in routes.values() for host in hosts})


def configuration(
    routes: dict[str, list[str]], peers: ProxyPeers, haproxy: tuple[int, ...], **values: object
) -> dict[str, str]:
    """Render the files for this version of HAProxy. `values` go to the template.

    `routes` has each name's hosts. One that is not among the peers' `doors` is this host.
    """
    pools = [Pool(f"model-{kit.slug(name)}", name, _replicas(hosts, peers["doors"])) for name, hosts in routes.items()]
    monitors, watched = peers.get("monitors", {}), peers.get("watched", {})
    usual = {
        "run": access.PROXY_RUN,
        "folder": PROXY.folder,
        "failure_note": access.FAILURE_NOTE,
        "admitted": access.ADMITTED,
        "wanted_note": dispatch.WANTED_NOTE,
        "used_note": dispatch.USED_NOTE,
        "summary": dispatch.SUMMARY,
        "dispatcher": dispatch.SOCKET,
        "origins": [],
        "patient_reload": haproxy >= (2, 6),
        "lua_booleans": haproxy >= (3, 2),
        "errors": ERRORS,
        "paths": [f"/v1/{path}" for path in dispatch.MODEL_ROUTES],
        "pools": pools,
        "hosts": _replicas(hosts_of(routes), peers["doors"]),
        "monitors": [_fingerprint(each) for each in monitors.values()],
        "only_monitors": [_fingerprint(each) for name, each in monitors.items() if name not in peers["gateways"]],
        "watched": {kit.slug(name): each for name, each in watched.items()},
    }
    return {
        "haproxy.cfg": kit.render("proxy/haproxy.cfg.j2", **(usual | values)),
        "routes.map": "".join(f"{pool.name} {pool.id}\n" for pool in pools),
        "gateways.pem": "".join((peers["gateways"] | monitors).values()),
        **{f"door-{kit.slug(name)}.pem": each["certificate"] for name, each in (peers["doors"] | watched).items()},
        "door.lua": (kit.ROOT / "templates/proxy/door.lua").read_text(encoding="utf-8"),
    }


def access_list(keys: dict[str, Key], names: list[str]) -> str:
    """Write the file that has the models' names, and each key's hash with what it may use."""
    lines = [f"model {name}" for name in names]
    for name, each in keys.items():
        digest = hashlib.sha256(each.key.encode()).hexdigest().upper()
        lines.append(" ".join(["key", digest, name, str(each.rate_limit or 0), *access_rules.allowed(each, names)]))
    return "".join(f"{line}\n" for line in lines)


def _door(name: str, network: Network) -> Door | None:
    """Describe a host's front door, if the run has seen that it has one."""
    if certificate := network.certificate(name):
        return Door(address=network.address(name), port=network.hosts[name]["door_port"], certificate=certificate)
    return None


def _certificates(names: list[str], network: Network, before: dict[str, str]) -> dict[str, str]:
    found = {name: network.certificate(name) or before.get(name, "") for name in names}
    return {name: certificate for name, certificate in found.items() if certificate}


def _model_doors(names: list[str], network: Network, before: dict[str, ModelDoor]) -> dict[str, ModelDoor]:
    doors: dict[str, ModelDoor] = {}
    for name in names:
        if door := _door(name, network):
            doors[name] = {**door, "names": network.names(name)}
        elif known := before.get(name):
            doors[name] = {**known, "names": sorted({*known["names"], *network.hosts[name]["names"]})}
    return {name: each for name, each in doors.items() if each["names"]}


def _watched_doors(others: list[str], network: Network, before: dict[str, Door]) -> dict[str, Door]:
    names = [name for name in others if network.hosts[name]["watched"]]
    return {name: door for name in names if (door := _door(name, network) or before.get(name))}


def _peers(host: HostPlan, network: Network) -> ProxyPeers:
    """Find whom a host's proxy calls and admits. Hosts that this run has not looked at stay as they were."""
    before, peers = network.proxy_peers(host.name), ProxyPeers(doors={}, gateways={})
    others = sorted(set(network.hosts) - {host.name})
    if host.is_gateway:
        peers["doors"] = _model_doors(others, network, before["doors"])
    if network.names(host.name):
        gateways = [name for name in others if network.hosts[name]["gateway"]]
        peers["gateways"] = _certificates(gateways, network, before["gateways"])
    monitors = [name for name in others if network.hosts[name]["monitor"]]
    if host.is_watched and (admitted := _certificates(monitors, network, before.get("monitors", {}))):
        peers["monitors"] = admitted
    if host.is_monitor and (watched := _watched_doors(others, network, before.get("watched", {}))):
        peers["watched"] = watched
    return peers


def _routes(host: HostPlan, network: Network, doors: dict[str, ModelDoor]) -> dict[str, list[str]]:
    """List the hosts for each name that clients can ask this host for."""
    if not host.has_entrance:
        return {}
    offered = {name: each["names"] for name, each in doors.items()} | {host.name: network.names(host.name)}
    names = {name for each in offered.values() for name in each}
    if host.is_gateway:
        names.update(name for each in network.hosts.values() for name in each["names"])
    return {name: sorted(each for each in offered if name in offered[each]) for name in sorted(names)}


def _binds(host: HostPlan, everywhere: str) -> list[str]:
    """List where HAProxy listens for clients."""
    if not host.has_entrance:
        return []
    settings = host.settings
    first = (everywhere if host.is_open else "127.0.0.1:{}").format(settings.gateway_port)
    if not settings.gateway_certificate:
        return [first]
    plain = [f"127.0.0.1:{access_rules.local_port(host)}"] if settings.tokios and settings.tokios.gateway_key else []
    return [f"{first} ssl crt {PROXY.folder}/public.pem alpn http/1.1", *plain]


def _secrets(host: HostPlan, names: list[str], folder: Path) -> dict[str, str]:
    if not host.has_entrance:
        return {}
    secrets = {ACCESS_LIST: access_list(host.keys, names)}
    if host.settings.gateway_certificate:
        from ..planning import certificate  # slow to import, and most fleets have none

        secrets["public.pem"] = certificate.load(host.settings, folder)[1]
    return secrets


def _summary(host: HostPlan, peers: ProxyPeers, routes: dict[str, list[str]]) -> str:
    lines = [f"admits the gateway {name}" for name in peers["gateways"]]
    lines += [f"admits the monitor {name}" for name in peers.get("monitors", {})]
    lines += [f"reads the metrics of {name}" for name in peers.get("watched", {})]
    lines += [f"routes {name} to {', '.join(hosts) or 'no host'}" for name, hosts in routes.items()]
    if host.has_entrance:
        fallbacks = catalog.routes(host, list(routes))
        lines += [f"answers {name} with {', or else '.join(models)}" for name, models in fallbacks.items()]
        lines += [f"lets pages of {origin} call it" for origin in host.settings.gateway_origins]
        for name, key in host.keys.items():
            models = ", ".join(access_rules.allowed(key, [*routes, *fallbacks])) or "nothing"
            lines.append(f"key {name} may use {', '.join([models, *key.terms])}")
    return "".join(f"{line}\n" for line in lines)


def publication(host: HostPlan, network: Network, folder: Path) -> Publication:
    facts, peers = network.access(host.name), _peers(host, network)
    routes = _routes(host, network, peers["doors"])
    everywhere = ":::{} v4v6" if facts["ipv6"] else "0.0.0.0:{}"
    files = configuration(
        routes,
        peers,
        version(facts["haproxy"]),
        door_bind=everywhere.format(host.settings.door_port) if peers["gateways"] or "monitors" in peers else "",
        metrics_port=host.settings.metrics_port,
        binds=_binds(host, everywhere),
        origins=host.settings.gateway_origins,
    )
    # So that a new identity is taken up.
    files["certificate.pem"] = facts["certificate"]
    fallbacks = catalog.routes(host, list(routes))
    if host.has_entrance:
        files |= catalog.files(host.keys, catalog.offers(network), fallbacks, hosts_of(routes))
    secrets = _secrets(host, list(dict.fromkeys([*routes, *fallbacks])), folder)
    return Publication(Service.PROXY, files, _summary(host, peers, routes), peers, secrets)


def _place(name: str, door: Door) -> str:
    return f"{name} at {door['address']} port {door['port']}"


def serving_replicas(host: HostPlan, network: Network) -> dict[str, str]:
    """Describe those that the host's health checks have to reach, by HAProxy's name for each."""
    peers, replicas = _peers(host, network), {}
    for name, door in peers.get("watched", {}).items():
        if network.seen(name):
            replicas[f"metrics-{kit.slug(name)}/door"] = f"the metrics of {_place(name, door)}"
    if not host.has_entrance:
        return replicas
    places = {name: _place(name, door) for name, door in peers["doors"].items() if network.seen(name)}
    for name, place in (places | {host.name: host.name}).items():
        on_demand = network.on_demand(name)
        for model in network.served(name, healthy=True):
            # A model on demand can go to sleep at any time, so only its host has to be reached.
            pool = f"host-{kit.slug(name)}" if model in on_demand else f"model-{kit.slug(model)}"
            replicas[f"{pool}/{kit.slug(name)}"] = f"{model} on {place}"
    return replicas
