"""The services through which clients reach the models, as the controller sees and sets them."""

from __future__ import annotations

import socket
import struct
from collections.abc import Callable

from ...contract.legacy import Doc
from ..base import system
from . import connector, proxy, relay

SERVICES = {"proxy": proxy, "relay": relay, "connector": connector}


def _address() -> str:
    """The host's own address on its default route. Connecting a UDP socket sends nothing."""
    routes = [line.split() for line in system.read("/proc/net/route").splitlines()[1:]]
    for route in sorted((each for each in routes if each[1] == "00000000"), key=lambda each: int(each[6])):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            router = socket.inet_ntoa(struct.pack("<L", int(route[2], 16)))
            if router != "0.0.0.0" and probe.connect_ex((router, 9)) == 0:
                return str(probe.getsockname()[0])
    return ""


def facts(units: dict[str, Doc], packages: dict[str, str]) -> Doc:
    bundles = {name: each.BUNDLE.status() for name, each in SERVICES.items()}
    for name in ("proxy", "connector"):
        bundles[name]["intact"] &= units[SERVICES[name].BUNDLE.unit]["active"]
    bundles["relay"]["intact"] &= system.read(relay.DROP_IN) == system.read(relay.BUNDLE.folder / "sshd.conf")
    return {
        "bundles": bundles,
        "accounts": [name for name, each in SERVICES.items() if system.account(each.BUNDLE.user)],
        "address": _address(),
        "ipv6": bool(system.read("/proc/net/if_inet6")),
        "haproxy": packages.get("haproxy", ""),
        "certificate": proxy.certificate(),
        "unreached": proxy.unreached(),
        "tunnel_key": connector.tunnel_key(),
        "host_keys": relay.host_keys(),
        "paired": connector.PAIRING.exists() and connector.TOKIOS.exists(),
    }


def publish(request: Doc) -> Doc:
    with system.exclusive("publish"):
        service = SERVICES[request["service"]]
        return {"changed": service.publish(request), "status": service.BUNDLE.status()}


def prove(request: Doc) -> Doc:
    service = SERVICES[request["service"]]
    service.prove(request)
    service.BUNDLE.mark_proven()
    return {}


CALLS: dict[str, Callable[[Doc], Doc]] = {
    "make_identity": lambda _: {"changed": proxy.make_identity()},
    "make_tunnel_key": lambda _: {"changed": connector.make_tunnel_key()},
    "end_tunnels": lambda _: {"changed": relay.end_tunnels()},
    "publish": publish,
    "prove": prove,
}
