"""The services through which clients reach the models, as the controller sees and sets them."""

from __future__ import annotations

import socket
import struct
from collections.abc import Callable
from typing import NamedTuple

from ...contract import access
from ...contract.access import AccessFacts, ProveReply, ProveRequest, PublishReply, PublishRequest, Service
from ...contract.state import UnitState
from ..base import system
from . import connector, proxy, relay
from .publications import Publication


class Keeper(NamedTuple):
    """How one service is published and proven."""

    publication: Publication
    publish: Callable[[PublishRequest], bool]
    # Raises if the service does not work, and returns warnings about what it could not show.
    prove: Callable[[ProveRequest], list[str]]


SERVICES = {
    Service.PROXY: Keeper(proxy.PUBLICATION, proxy.publish, proxy.prove),
    Service.RELAY: Keeper(relay.PUBLICATION, relay.publish, relay.prove),
    Service.CONNECTOR: Keeper(connector.PUBLICATION, connector.publish, connector.prove),
}


def _address() -> str:
    """Find the host's own address on its default route. Connecting a UDP socket sends nothing."""
    routes = [line.split() for line in system.read("/proc/net/route").splitlines()[1:]]
    for route in sorted((each for each in routes if each[1] == "00000000"), key=lambda each: int(each[6])):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            router = socket.inet_ntoa(struct.pack("<L", int(route[2], 16)))
            if router != "0.0.0.0" and probe.connect_ex((router, 9)) == 0:
                return str(probe.getsockname()[0])
    return ""


def facts(units: dict[str, UnitState], packages: dict[str, str]) -> AccessFacts:
    statuses = {str(name): each.publication.status() for name, each in SERVICES.items()}
    for name in (Service.PROXY, Service.CONNECTOR):
        statuses[name]["intact"] &= units[access.home(name).unit]["active"]
    is_confined = system.read(access.RELAY_DROP_IN) == system.read(access.RELAY.folder / "sshd.conf")
    statuses[Service.RELAY]["intact"] &= is_confined
    return AccessFacts(
        bundles=statuses,
        accounts=[name for name in SERVICES if system.account(access.home(name).user)],
        address=_address(),
        ipv6=bool(system.read("/proc/net/if_inet6")),
        haproxy=packages.get("haproxy", ""),
        certificate=proxy.certificate(),
        unreached=proxy.unreached(),
        tunnel_key=connector.tunnel_key(),
        host_keys=relay.host_keys(),
        paired=access.PAIRING.exists() and access.TOKIOS.exists(),
    )


def publish(request: PublishRequest) -> PublishReply:
    with system.exclusive("publish"):
        service = SERVICES[request["service"]]
        changed = service.publish(request)
        return PublishReply(changed=changed, status=service.publication.status())


def prove(request: ProveRequest) -> ProveReply:
    service = SERVICES[request["service"]]
    warnings = service.prove(request)
    if not request.get("postponed"):
        service.publication.mark_proven()
    return ProveReply(warnings=warnings)
