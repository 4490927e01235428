"""The cable between hosts that share a model: its addresses, a fence around its ports, and a check of it."""

import json
import select
import shutil
import socket
import time
from pathlib import Path

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.link import MASTER_PORT, STATE_PORT
from ...contract.words import Say
from ..base import system
from . import members

UNIT = "sparkfleet-link.service"
CONFIG = Path("/etc/sparkfleet-link.json")
ADDED = paths.RUN / "link.json"
CHAIN = "SPARKFLEET-RANKS"
# Enough to fill several of the largest frames, so that every answer tests them.
PADDED_BYTES = 32 << 10
NET = Path("/sys/class/net")


def _ip(*words: str) -> list[Doc]:
    status, output = system.attempt("ip", "-json", *words)
    return list(json.loads(output)) if status == 0 and output.startswith("[") else []


def interfaces() -> dict[str, Doc]:
    routes = [*_ip("-4", "route", "show", "default"), *_ip("-6", "route", "show", "default")]
    return {
        (name := each["ifname"]): {
            "addresses": [f"{at['local']}/{at['prefixlen']}" for at in each["addr_info"] if at.get("family") == "inet"],
            "mtu": each["mtu"],
            "has_cable": "LOWER_UP" in each["flags"],
            "default_route": any(route.get("dev") == name for route in routes),
            "rdma": sorted(path.name for path in (NET / name).glob("device/infiniband/*")),
            "speed": system.read(NET / name / "speed"),
        }
        for each in _ip("address", "show")
        if not each["ifname"].startswith(("lo", "docker", "veth", "br-"))
    }


def _configure(config: Doc) -> None:
    """With `ip`, because applying a netplan also restarts the interface that carries SSH."""
    present, wanted = interfaces(), config["addresses"]
    added = system.load(ADDED)
    for name, address in added.items():
        if wanted.get(name) != address:
            system.attempt("ip", "address", "del", address, "dev", name)
    added = {name: address for name, address in added.items() if wanted.get(name) == address}
    for name, address in wanted.items():
        if name not in present or present[name]["default_route"]:
            raise HostError(f"{name} {'carries the default route' if name in present else 'is missing'}")
        if address not in present[name]["addresses"]:
            if shutil.which("nmcli"):
                # Or its search for a DHCP server would keep clearing the address.
                system.attempt("nmcli", "device", "set", name, "managed", "no")
            system.run("ip", "address", "replace", address, "dev", name)
            system.save(ADDED, added := {**added, name: address})
        system.run("ip", "link", "set", name, "mtu", str(config["mtu"]), "up")


def _fence(names: list[str]) -> None:
    """Ranks have no login, and PyTorch's rendezvous listens on every address."""
    jump = ["INPUT", "-p", "tcp", "--dport", f"{STATE_PORT}:{MASTER_PORT}", "-j", CHAIN]
    rules = [*(f"-A {CHAIN} -i {name} -j ACCEPT" for name in ("lo", *names)), f"-A {CHAIN} -j DROP"]
    for program in ("iptables", "ip6tables") if system.read("/proc/net/if_inet6") else ("iptables",):
        system.run(f"{program}-restore", "--noflush", input="\n".join(["*filter", f":{CHAIN} -", *rules, "COMMIT\n"]))
        if system.attempt(program, "-C", *jump)[0]:
            system.run(program, "-I", *jump)


def serve() -> None:
    """Tells this host's state to whoever connects over the link, and reads nothing from them."""
    config = system.load(CONFIG)
    _configure(config)
    _fence(list(config["addresses"]))
    listeners = [
        socket.create_server((address.partition("/")[0], STATE_PORT)) for address in config["addresses"].values()
    ]
    while True:
        for listener in select.select(listeners, [], [])[0]:
            try:
                with listener.accept()[0] as connection:
                    connection.settimeout(1)
                    text = json.dumps({**members.own_state(), "host": config["host"], "mtu": config["mtu"]})
                    connection.sendall(text.ljust(PADDED_BYTES).encode())
            except (OSError, HostError) as error:
                print(error, flush=True)


def engine_settings() -> tuple[dict[str, str], list[str]]:
    """The environment and Docker's options that keep the ranks' traffic on the link."""
    names, present = list(system.load(CONFIG)["addresses"]), interfaces()
    adapters = [adapter for name in names for adapter in present.get(name, {}).get("rdma", [])]
    env = {f"{library}_SOCKET_IFNAME": names[0] for library in ("NCCL", "GLOO", "TP")}
    env |= {"UCX_NET_DEVICES": names[0], "OMPI_MCA_btl_tcp_if_include": names[0]}
    if not adapters:
        return env | {"NCCL_IB_DISABLE": "1"}, []
    env |= {"NCCL_IB_DISABLE": "0", "NCCL_IB_HCA": ",".join(adapters), "NCCL_IGNORE_CPU_AFFINITY": "1"}
    return env, ["--device", "/dev/infiniband", "--cap-add", "IPC_LOCK"]


def _hear(name: str, address: str, mtu: int) -> Doc:
    deadline = time.monotonic() + members.SILENCE_SECONDS
    while not (state := members.ask(address)):
        if time.monotonic() > deadline:
            try:
                socket.create_connection((address, STATE_PORT), 3).close()
            except OSError:
                raise HostError(
                    f"{name} does not answer at {address} over the link. Check that the cable is in the same port of "
                    f"both, and journalctl -u {UNIT} on each."
                ) from None
            raise HostError(f"frames of {mtu} bytes do not get through from {name}. Lower sparkfleet_link.mtu on both.")
        time.sleep(members.POLL_SECONDS)
    return state


def prove(request: Doc, say: Say) -> Doc:
    """`peers` has the other hosts' names and addresses."""
    config, present = system.load(CONFIG), interfaces()
    if not config:
        raise HostError("the link is not set up. Run site.yml with no tags, or the role sparkfleet.kit.link.")
    for name, address in request["peers"].items():
        say(f"checking the link to {name}")
        if (found := _hear(name, address, config["mtu"])["host"]) != name:
            raise HostError(f"{address} is {found}, not {name}. Check the cables, or set sparkfleet_link.addresses.")
    own = present.get(next(iter(config["addresses"])), {})
    kind = "RDMA" if own.get("rdma") else "no RDMA, so the ranks will talk by TCP, more slowly"
    figures = f"{own.get('speed') or '?'} Mbit/s, MTU {config['mtu']}, {kind}"
    return {"changed": False, "notes": [f"its link to {', '.join(request['peers'])} works: {figures}"]}
