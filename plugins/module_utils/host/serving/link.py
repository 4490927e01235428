"""The cable between hosts that share a model: its addresses, a fence around its ports, and a check of it."""

from __future__ import annotations

import itertools
import json
import select
import shutil
import socket
import threading
import time
from typing import cast

from ...contract.errors import HostError
from ...contract.jobs import JobResult
from ...contract.link import CONFIG, MASTER_PORT, RATE_PORT, STATE_PORT, UNIT, LinkConfig, LinkProofRequest
from ...contract.words import Say
from ..base import system
from ..probing import network
from ..probing.network import interfaces
from . import link_rate, members
from .linux import LOCAL

CHAIN = "SPARKFLEET-RANKS"
# Enough to fill several of the largest frames, so that every answer tests them.
PADDED_BYTES = 32 << 10
# How often the service looks whether its addresses are still there.
WATCH_SECONDS = 2.0
# How long the owner's network settings get to give an adopted port its address.
OWNER_SECONDS = 30.0


def configuration() -> LinkConfig | None:
    """Return the link's settings, or None if it is not set up."""
    return cast(LinkConfig, system.load(CONFIG)) or None


def _require_configuration() -> LinkConfig:
    if config := configuration():
        return config
    raise HostError("the link is not set up. Run site.yml with no tags, or the role sparkfleet.kit.link.")


def _bare(address: str) -> str:
    return address.partition("/")[0]


def _has(address: str) -> bool:
    """Tell whether this host has the address, without starting a program."""
    try:
        with socket.socket() as probe:
            probe.bind((_bare(address), 0))
    except OSError:
        return False
    return True


def _await_owner(config: LinkConfig) -> None:
    """Wait for the adopted ports' addresses, because adding one would take its port from NetworkManager."""
    deadline = time.monotonic() + OWNER_SECONDS
    for name in config.get("adopted", []):
        while not _has(config["addresses"][name]):
            if time.monotonic() > deadline:
                print(f"the host's own settings have not given {name} its address", flush=True)
                break
            time.sleep(0.5)


def _try(*argv: str) -> None:
    """Run a command that the link can do without, and log a failure."""
    status, output = system.attempt(*argv)
    if status:
        print(f"{' '.join(argv)} failed: {output}", flush=True)


def _configure(config: LinkConfig) -> None:
    """Give the ports their addresses and MTU. With `ip`, because applying a netplan restarts every interface."""
    present, wanted, added = interfaces(), config["addresses"], network.added()
    for name, address in list(added.items()):
        if wanted.get(name) != address:
            _try("ip", "address", "del", address, "dev", name)
            del added[name]
            system.save(network.ADDED, added)
    for name, address in wanted.items():
        if name not in present:
            raise HostError(f"{name} is missing. A ConnectX-7 port is there only while it has a cable.")
        if present[name]["default_route"]:
            raise HostError(f"{name} carries the default route")
        if address not in present[name]["addresses"]:
            if shutil.which("nmcli"):
                # Or its search for a DHCP server would keep clearing the address.
                _try("nmcli", "device", "set", name, "managed", "no")
            # Noted first, or an inspection in between would take it for the owner's.
            added[name] = address
            system.save(network.ADDED, added)
            system.run("ip", "address", "replace", address, "dev", name)
        system.run("ip", "link", "set", name, "mtu", str(config["mtu"]), "up")


def _route(config: LinkConfig) -> None:
    """In a ring, reach the others through the neighbours, and pass on theirs. Docker has turned forwarding on."""
    names, own = list(config["addresses"]), _bare(next(iter(config["addresses"].values())))
    for target, neighbour in config.get("routes", {}).items():
        system.run("ip", "route", "replace", target, "via", neighbour, "src", own)
    # In a ring of three, each host is the others' neighbour.
    if len(config.get("routes", {})) > 1:
        for inward, outward in itertools.permutations(names, 2):
            rule = ["FORWARD", "-i", inward, "-o", outward, "-j", "ACCEPT"]
            if system.attempt("iptables", "-C", *rule)[0]:
                system.run("iptables", "-I", *rule)


def _fence(names: list[str]) -> None:
    """Close the ranks' ports to other interfaces. They have no login, and PyTorch listens on every address."""
    jump = ["INPUT", "-p", "tcp", "--dport", f"{RATE_PORT}:{MASTER_PORT}", "-j", CHAIN]
    rules = [*(f"-A {CHAIN} -i {name} -j ACCEPT" for name in ("lo", *names)), f"-A {CHAIN} -j DROP"]
    programs = ["iptables", "ip6tables"] if system.read("/proc/net/if_inet6") else ["iptables"]
    for program in programs:
        system.run(f"{program}-restore", "--noflush", input="\n".join(["*filter", f":{CHAIN} -", *rules, "COMMIT\n"]))
        if system.attempt(program, "-C", *jump)[0]:
            system.run(program, "-I", *jump)


def _require_unchanged(config: LinkConfig, indexes: dict[str, int]) -> None:
    """Raise HostError if a port has lost its address, or was made anew, as it is when its cable is reseated."""
    now = {name: index for index, name in socket.if_nameindex()}
    for name, address in config["addresses"].items():
        if now.get(name) != indexes.get(name) or not _has(address):
            raise HostError(f"{name} was removed or has lost {address}, so the link is set up again")


def _tell(listener: socket.socket, config: LinkConfig) -> None:
    try:
        with listener.accept()[0] as connection:
            connection.settimeout(1)
            text = json.dumps({**members.own_state(LOCAL), "host": config["host"], "mtu": config["mtu"]})
            connection.sendall(text.ljust(PADDED_BYTES).encode())
    except (OSError, HostError) as error:
        print(error, flush=True)


def serve() -> None:
    """Set up the link, and tell this host's state to whoever connects over it. Nothing is read from them.

    It ends when a port changes, and systemd starts it again.
    """
    config = _require_configuration()
    _await_owner(config)
    indexes = {name: index for index, name in socket.if_nameindex()}
    _configure(config)
    _route(config)
    _fence(list(config["addresses"]))
    listeners = [socket.create_server((_bare(address), STATE_PORT)) for address in config["addresses"].values()]
    meter = socket.create_server((listeners[0].getsockname()[0], RATE_PORT))
    while True:
        for listener in select.select([*listeners, meter], [], [], WATCH_SECONDS)[0]:
            if listener is meter:
                threading.Thread(target=link_rate.send, args=(meter.accept()[0],), daemon=True).start()
            else:
                _tell(listener, config)
        _require_unchanged(config, indexes)


def engine_settings() -> tuple[dict[str, str], list[str]]:
    """Return the environment and Docker's options that keep the ranks' traffic on the link."""
    config, present = _require_configuration(), interfaces()
    names = list(config["addresses"])
    adapters = [adapter for name in names if name in present for adapter in present[name]["rdma"]]
    env = {f"{library}_SOCKET_IFNAME": names[0] for library in ("NCCL", "GLOO", "TP")}
    env |= {"UCX_NET_DEVICES": names[0], "OMPI_MCA_btl_tcp_if_include": names[0]}
    if not adapters:
        print(f"{', '.join(names)} has no RDMA device, so the ranks will talk by TCP, more slowly", flush=True)
        return env | {"NCCL_IB_DISABLE": "1"}, []
    env |= {"NCCL_IB_DISABLE": "0", "NCCL_IB_HCA": ",".join(adapters), "NCCL_IGNORE_CPU_AFFINITY": "1"}
    if routes := config.get("routes"):
        # RDMA is not routed, so NCCL has to choose the port that shares a subnet with each neighbour.
        env |= {"NCCL_IB_SUBNET_AWARE_ROUTING": "1", "NCCL_IB_MERGE_NICS": "0", "NCCL_NET_PLUGIN": "none"}
        env |= {"NCCL_ALGO": "Ring"} if len(routes) > 1 else {}
    return env, ["--device", "/dev/infiniband", "--cap-add", "IPC_LOCK"]


def _why_silent(name: str, address: str, mtu: int) -> str:
    try:
        socket.create_connection((address, STATE_PORT), 3).close()
    except OSError:
        return (
            f"{name} does not answer at {address} over the link. Check that the cable is in the same port of "
            f"both, or in a ring leads from port 0 to the next host's port 1, and journalctl -u {UNIT} on each."
        )
    return f"frames of {mtu} bytes do not get through from {name}. Lower sparkfleet_link.mtu on both."


def _hear(name: str, address: str, mtu: int) -> tuple[str, int]:
    """Return the name and the MTU of the host that answers at this address."""
    deadline = time.monotonic() + members.SILENCE_SECONDS
    while not (state := LOCAL.ask(address)):
        if time.monotonic() > deadline:
            raise HostError(_why_silent(name, address, mtu))
        time.sleep(members.POLL_SECONDS)
    return state["host"], state["mtu"]


def _measure(peers: dict[str, str], shown: str, warnings: list[str]) -> str:
    """Time a transfer from each peer, and say what arrived. `shown` is the port's own speed in Mbit/s, if known."""
    least, rates = int(shown) * link_rate.SICK_BELOW if shown.isdecimal() else 0, []
    for name, address in peers.items():
        try:
            rate = link_rate.megabits(address)
            # The peers measure each other at the same time, and a first transfer can have met one of theirs.
            rate = rate if rate >= least else max(rate, link_rate.megabits(address))
        except OSError as error:
            warnings.append(f"its link to {name} could not be measured: {error}")
            continue
        rates.append(f"{rate / 1000:.1f} Gbit/s from {name}")
        if rate < least:
            warnings.append(
                f"its link from {name} carries only {rate / 1000:.2f} of the {int(shown) / 1000:g} Gbit/s that it "
                "shows. A Spark's port can stay at 13 after a cable was plugged in: reboot both with the cable in"
            )
    return ", ".join(rates) or "nothing"


def prove(request: LinkProofRequest, say: Say) -> JobResult:
    """Check that the right peers answer over the link, in full-size frames, and measure it."""
    config, warnings = _require_configuration(), []
    mtu = config["mtu"]
    for name, address in request["peers"].items():
        say(f"checking the link to {name}")
        found, their_mtu = _hear(name, address, mtu)
        if found != name:
            raise HostError(f"{address} is {found}, not {name}. Check the cables, or set sparkfleet_link.addresses.")
        if their_mtu != mtu:
            warnings.append(f"its link has MTU {mtu}, and {name}'s has {their_mtu}. Set sparkfleet_link.mtu on both.")
    port = interfaces().get(next(iter(config["addresses"])))
    speed = port["speed"] if port else ""
    kind = "RDMA" if port and port["rdma"] else "no RDMA, so the ranks will talk by TCP, more slowly"
    note = f"its link to {', '.join(request['peers'])} works: {speed or '?'} Mbit/s, MTU {mtu}, {kind}"
    measured = _measure(request["peers"], speed, warnings)
    return JobResult(changed=False, notes=[f"{note}. TCP carried {measured}"], warnings=warnings)
