"""The service that sets up the cable between hosts that share a model."""

import ipaddress
import json

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.release import group_of
from ...module_utils.host.serving import link
from .. import kit
from ..planning.schema import Link
from . import agent
from .common import UNITS, Situation

UNIT = link.UNIT
FILES = [f"{UNITS}/{UNIT}", str(link.CONFIG)]


def _is_management(host: Situation, name: str) -> bool:
    present = host.facts["interfaces"]
    reached_at = [host.own["address"], host.own["ssh_address"]]
    is_only = [other for other, each in present.items() if each["addresses"]] == [name]
    addresses = present[name]["addresses"]
    return bool(
        present[name]["default_route"] or is_only or any(at.partition("/")[0] in reached_at for at in addresses)
    )


def _found(present: dict[str, Doc], addresses: list[str]) -> list[str]:
    """Those that have the addresses already, or else those with RDMA and a cable, in an order that all hosts share."""
    holders = [name for address in addresses for name, each in present.items() if address in each["addresses"]]
    cabled = [name for name, each in present.items() if each["rdma"] and each["has_cable"]]
    # A port's two halves are enp1s0f1np1 and enP2p1s0f1np1.
    return holders or sorted(cabled, key=lambda name: (name[-3:], len(name), name))


def _problem(host: Situation, name: str, address: str, chosen: list[str]) -> str:
    present, network = host.facts["interfaces"], ipaddress.ip_interface(address).network
    if name not in present:
        return f"sparkfleet_link.interfaces has {name}, and the host has {', '.join(present)}. Correct it."
    if _is_management(host, name):
        return f"{name} is how this host is reached, and sparkfleet leaves that alone. Set sparkfleet_link.interfaces."
    for other in [other for other in present if other not in chosen]:
        if any(ipaddress.ip_interface(at).network.overlaps(network) for at in present[other]["addresses"]):
            return f"the link's {network} is in use on {other}. Set sparkfleet_link.addresses to another subnet."
    return ""


def _config(host: Situation, addresses: list[str]) -> Doc:
    settings = host.settings.link or Link()
    chosen = dict(zip(settings.interfaces or _found(host.facts["interfaces"], addresses), addresses, strict=False))
    if not chosen:
        host.findings.error(
            "no interface with RDMA has a cable. Join the hosts' ConnectX-7 ports, or set sparkfleet_link.interfaces."
        )
    for problem in filter(None, (_problem(host, name, address, list(chosen)) for name, address in chosen.items())):
        host.findings.error(problem)
    if "iptables" not in host.facts["packages"] and host.facts["docker"]["installed"]:
        host.findings.error(
            "the link's ports are fenced with iptables, which is missing. Run `sudo apt install iptables`."
        )
    return {"host": host.name, "addresses": chosen, "mtu": settings.mtu}


def decide(host: Situation) -> Doc | None:
    addresses = host.own.get("link")
    releases = [*(each["release"] for each in host.facts["servers"].values()), *host.facts["previous"]]
    if not addresses and any(map(group_of, releases)):
        return None  # they need it until they have drained, and again for a rollback
    config = json.dumps(_config(host, addresses) if addresses else {}) + "\n"
    files = dict(zip(FILES, (kit.render(f"units/{UNIT}.j2", program=PROGRAM), config), strict=True))
    return host.service(UNIT, files, bool(addresses), restart=agent.program_is_outdated(host))
