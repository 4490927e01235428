"""The host's network interfaces, as `ip` shows them. Each function raises HostError if it cannot."""

from __future__ import annotations

import json
from pathlib import Path
from typing import cast

from ...contract import paths
from ...contract.errors import HostError
from ...contract.facts import Address, Interface
from ...contract.words import FreeForm
from ..base import system

NET = Path("/sys/class/net")
# The addresses that the link's service has added since the boot, by interface.
ADDED = paths.RUN / "link.json"


def _ip(*words: str) -> list[FreeForm]:
    output = system.run("ip", "-json", *words)
    try:
        return cast(list[FreeForm], json.loads(output or "[]"))
    except ValueError:
        raise HostError(f"ip {' '.join(words)} printed no JSON: {output[:200]}") from None


def _ipv4(interface: FreeForm) -> list[str]:
    return [f"{at['local']}/{at['prefixlen']}" for at in interface["addr_info"] if at.get("family") == "inet"]


def added() -> dict[str, str]:
    return cast(dict[str, str], system.load(ADDED))


def interfaces() -> dict[str, Interface]:
    """Return the interfaces that could carry a link, by name."""
    routes = _ip("-4", "route", "show", "default")
    if Path("/proc/net/if_inet6").exists():
        routes += _ip("-6", "route", "show", "default")
    listed = _ip("address", "show")
    # Read second, because the service notes an address before it adds it.
    found, ours = {}, added()
    for each in listed:
        name = each["ifname"]
        if not name.startswith(("lo", "docker", "veth", "br-")):
            found[name] = Interface(
                addresses=_ipv4(each),
                added=ours.get(name, ""),
                mtu=each["mtu"],
                has_cable="LOWER_UP" in each["flags"],
                default_route=any(route.get("dev") == name for route in routes),
                rdma=sorted(path.name for path in (NET / name).glob("device/infiniband/*")),
                speed=system.read(NET / name / "speed"),
            )
    return found


def wired_addresses() -> list[Address]:
    """Return the IPv4 addresses of the interfaces that state their speed."""
    found = []
    for each in _ip("-4", "address", "show", "up", "scope", "global"):
        # An interface that the filter leaves out is an entry with no name.
        name = each.get("ifname", "")
        speed = system.read(NET / name / "speed")
        if speed.isdecimal() and not name.startswith(("docker", "br-", "virbr")):
            found += [Address(address=address, speed=int(speed)) for address in _ipv4(each)]
    return found
