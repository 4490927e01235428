"""The service that sets up the cable between hosts that share a model."""

import ipaddress
import json

from ...module_utils.contract import link
from ...module_utils.contract.facts import Interface
from ...module_utils.contract.link import LinkConfig
from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.release import group_of
from ...module_utils.contract.services import UNITS
from .. import kit
from ..planning.addresses import HALVES
from ..planning.schema import Link
from . import agent
from .common import Situation
from .record import Role
from .steps import Steps

UNIT_FILE, CONFIG = FILES = [f"{UNITS}/{link.UNIT}", str(link.CONFIG)]


def _bare(address: str) -> str:
    return address.partition("/")[0]


def _owners_addresses(port: Interface) -> list[str]:
    """Return the addresses that someone else gave a port. A link-local one comes by itself, and does not count."""
    return [at for at in port["addresses"] if at != port["added"] and not ipaddress.ip_interface(at).is_link_local]


def _is_management(host: Situation, name: str) -> bool:
    present = host.facts["interfaces"]
    reached_at = [host.own["address"], host.own["ssh_address"]]
    is_only = [other for other, each in present.items() if each["addresses"]] == [name]
    is_reached = any(_bare(address) in reached_at for address in present[name]["addresses"])
    return present[name]["default_route"] or is_only or is_reached


def _found(host: Situation, addresses: list[str]) -> list[str]:
    """Return the interfaces that have the addresses already, or else those with RDMA and a cable."""
    present, running = host.facts["interfaces"], host.facts["link"]
    # The service may not have added them all yet.
    given = running["addresses"] if running else {}
    holders = [
        name
        for address in addresses
        for name, each in present.items()
        if address in (*each["addresses"], given.get(name))
    ]
    cabled = [name for name, each in present.items() if each["rdma"] and each["has_cable"]]
    has_moved = cabled and not any(present[name]["has_cable"] for name in holders)
    if holders and not has_moved:
        return holders
    # In an order that all hosts share. A port's two halves are enp1s0f1np1 and enP2p1s0f1np1.
    return sorted(cabled, key=lambda name: (name[-3:], len(name), name))


def _problem(host: Situation, name: str, chosen: dict[str, str]) -> str:
    """Say why this interface cannot have its address, or nothing."""
    present, network = host.facts["interfaces"], ipaddress.ip_interface(chosen[name]).network
    if name not in present:
        return f"sparkfleet_link.interfaces has {name}, and the host has {', '.join(present)}. Correct it."
    if _is_management(host, name):
        return f"{name} is how this host is reached, and sparkfleet leaves that alone. Set sparkfleet_link.interfaces."
    for other in [other for other in present if other not in chosen]:
        if any(ipaddress.ip_interface(at).network.overlaps(network) for at in _owners_addresses(present[other])):
            return f"the link's {network} is in use on {other}. Set sparkfleet_link.first_subnet, or its addresses."
    return ""


def _check_owners_addresses(host: Situation, chosen: dict[str, str], is_asked_for: bool) -> None:
    """Keep the link from adding its address to a port that has another, and print the setting that takes that one.

    The address is not taken unasked, because it is part of a release: the plan needs it before it sees a host.
    """
    present, running = host.facts["interfaces"], host.facts["link"]
    theirs = {name: addresses for name in chosen if (addresses := _owners_addresses(present[name]))}
    if all(chosen[name] in addresses for name, addresses in theirs.items()):
        return
    first = {name: addresses[0] for name, addresses in theirs.items()}
    mtu = min(present[name]["mtu"] for name in first)
    setting = f"{{interfaces: [{', '.join(first)}], addresses: [{', '.join(first.values())}], mtu: {mtu}}}"
    has = " and ".join(f"{name} has {address}" for name, address in first.items())
    advice = f"To use what is there, give this host `sparkfleet_link: {setting}`, and the other nodes theirs."
    peers = host.own["link_peers"].values()
    is_a_peers = any(_bare(address) in peers for addresses in theirs.values() for address in addresses)
    is_in_use = running is not None and running["addresses"] == chosen
    if is_in_use or (is_asked_for and not is_a_peers):
        host.findings.warn(f"{has}, which sparkfleet did not set, and the link's own address is a second. {advice}")
    else:
        host.findings.error(
            f"{has}, which sparkfleet did not set, and the link would add {' and '.join(chosen.values())}. {advice} "
            "Or take the addresses off the ports."
        )


def _adopt(host: Situation, config: LinkConfig, is_mtu_given: bool) -> None:
    """Leave to their owner the ports that have the link's address from elsewhere, with the MTU that they have."""
    present, running = host.facts["interfaces"], host.facts["link"]
    adopted = [name for name, address in config["addresses"].items() if address in _owners_addresses(present[name])]
    mtu = min((present[name]["mtu"] for name in adopted), default=0)
    # After a reboot the service may have had to add an address that its owner had not made lasting.
    if not adopted and running and running.get("adopted") and running["addresses"] == config["addresses"]:
        adopted, mtu = running["adopted"], running["mtu"]
    if adopted:
        config["adopted"] = adopted
        if not is_mtu_given:
            config["mtu"] = mtu


def _config(host: Situation, addresses: list[str]) -> LinkConfig:
    settings = host.settings.link or Link()
    names = settings.interfaces or _found(host, addresses)
    if settings.ring and len(names) == 2:
        addresses = addresses[::HALVES]  # ports that have no halves
    chosen = dict(zip(names, addresses, strict=False))
    config = LinkConfig(host=host.name, addresses=chosen, mtu=settings.mtu)
    problems = [problem for name in chosen if (problem := _problem(host, name, chosen))]
    if not chosen:
        problems.append(
            "no interface with RDMA has a cable. Join the hosts' ConnectX-7 ports, or set sparkfleet_link.interfaces."
        )
    elif host.own["link_routes"]:
        config["routes"] = host.own["link_routes"]
        if len(names) not in (2, 2 * HALVES):
            problems.append(f"a ring needs a cable in both ports, and only {', '.join(names)} has one.")
    for problem in problems:
        host.findings.error(problem)
    if not problems:
        _check_owners_addresses(host, chosen, is_asked_for=bool(settings.addresses))
        _adopt(host, config, is_mtu_given="mtu" in settings.model_fields_set)
    return config


def decide(host: Situation) -> Steps | None:
    addresses = host.own["link"]
    if not addresses:
        releases = [*(each["release"] for each in host.facts["servers"].values()), *host.facts["previous"]]
        if any(map(group_of, releases)):
            return None  # they need it until they have drained, and again for a rollback
        return host.removed(link.UNIT, FILES)
    files = {
        UNIT_FILE: kit.render(f"units/{link.UNIT}.j2", program=PROGRAM),
        CONFIG: json.dumps(_config(host, addresses)) + "\n",
    }
    if "iptables" not in host.facts["packages"] and host.facts["docker"]["installed"]:
        host.findings.error(
            "the link's ports are fenced with iptables, which is missing. Run `sudo apt install iptables`."
        )
    return host.running(link.UNIT, files, restart=agent.is_outdated(host.facts))


ROLE = Role(
    name="link",
    order=70,
    summary="Sets up the cable between hosts that share a model, fences its ports, and checks it.",
    page="pairs",
    decide=decide,
    means="the link is not as the inventory wants it",
    files=FILES,
    units=[link.UNIT],
    needs=["agent"],
    without_engines=True,
)
