"""Joins the hosts that share one model, and gives each its rank and its address on the link."""

from __future__ import annotations

import ipaddress
from collections import Counter
from typing import Any

from ...module_utils.contract.link import MASTER_PORT
from ..findings import Findings
from .model import Members, ModelPlan
from .plans import HostPlan
from .schema import Link

# As in NVIDIA's playbook: a subnet for each half of a ConnectX-7 port.
_SUBNETS = ("192.168.100", "192.168.101")


def link_addresses(host: HostPlan, rank: int | None) -> list[str]:
    given = host.settings.link.addresses if host.settings.link else []
    return given or ([] if rank is None else [f"{subnet}.{10 + rank}/24" for subnet in _SUBNETS])


def _shared(model: ModelPlan) -> list[Any]:
    env = {name: value for name, value in model.merged.env.items() if name not in model.secret_env}
    return [model.image.key, model.source.path or model.pin_key, dict(model.merged.args), env, model.files]


def _sets(name: str, hosts: list[HostPlan], findings: Findings) -> list[list[HostPlan]]:
    """`hosts` are those on which the model has more than one node, in the inventory's order."""
    by_nodes: dict[int | tuple[str, ...], list[HostPlan]] = {}
    for host in hosts:
        nodes = host.models[name].merged.values["nodes"]
        by_nodes.setdefault(nodes if isinstance(nodes, int) else tuple(nodes), []).append(host)
    sets = []
    for nodes, sharing in by_nodes.items():
        known = {host.name: host for host in sharing}
        if isinstance(nodes, int):
            whole = len(sharing) - len(sharing) % nodes
            sets += [sharing[start : start + nodes] for start in range(0, whole, nodes)]
            for host in sharing[whole:]:
                findings.about(host.name, name).error(
                    f"sparkfleet_models.{name}.nodes is {nodes}, and {len(sharing)} of the hosts have this model. "
                    f"Give it to a multiple of {nodes}, each set joined by a cable."
                )
        elif set(nodes) == set(known):
            sets.append([known[each] for each in nodes])
        else:
            findings.about(sharing[0].name, name).error(
                f"sparkfleet_models.{name}.nodes names {', '.join(nodes)}, but the hosts with this entry are "
                f"{', '.join(known)}. Give each of the nodes the same entry, and no other host."
            )
    return sets


def _problem(name: str, hosts: list[HostPlan], addresses: list[str]) -> str:
    models, count = [host.models[name] for host in hosts], len(hosts)
    names, ranks = " and ".join(host.name for host in hosts), models[0].engine.ranks(models[0].merged.args)
    if any(model.engine_name != "vllm" for model in models):
        return f"sparkfleet_models.{name}.nodes needs the engine vllm. Remove it."
    # A host that has not been looked at may have been planned for other hardware.
    known = [_shared(host.models[name]) for host in hosts if not host.assumed] or [_shared(each) for each in models]
    if any(each != known[0] for each in known):
        return f"{names} share it, so they need the same image, model, args and env. Remove what sets them apart."
    if ranks > 1 and ranks % count:
        return f"its {ranks} ranks do not divide among {count} nodes. Correct args.tensor-parallel-size, or nodes."
    interfaces = [ipaddress.ip_interface(each) for each in addresses]
    if len({each.ip for each in interfaces}) < count or len({each.network for each in interfaces}) > 1:
        return f"sparkfleet_link.addresses of {names} must each start with its own address in one subnet."
    if len({(host.settings.link or Link()).mtu for host in hosts}) > 1:
        return f"sparkfleet_link.mtu must be the same on {names}."
    return ""


def _join(name: str, hosts: list[HostPlan], findings: Findings) -> None:
    addresses = [link_addresses(host, rank)[0] for rank, host in enumerate(hosts)]
    if problem := _problem(name, hosts, addresses):
        return findings.about(hosts[0].name, name).error(problem)
    bare = [each.partition("/")[0] for each in addresses]
    for rank, host in enumerate(hosts):
        model = host.models[name]
        model.members = Members([each.name for each in hosts], bare, rank, _shared(model))
        flags = {"nnodes": len(hosts), "node-rank": rank, "master-addr": bare[0], "master-port": MASTER_PORT}
        flags |= {"tensor-parallel-size": len(hosts)} if model.engine.ranks(model.merged.args) == 1 else {}
        for flag, value in (flags | {"headless": bool(rank) or None}).items():
            model.merged.put("args", flag, value, "nodes")
        if model.merged.args.get("distributed-executor-backend") == "ray":
            model.merged.put("args", "distributed-executor-backend", "mp", "nodes")
        model.merged.put("env", "VLLM_HOST_IP", bare[rank], "nodes")
    return None


def join(hosts: dict[str, HostPlan], findings: Findings) -> None:
    spread = [(name, host) for host in hosts.values() for name, model in host.models.items() if model.node_count > 1]
    for name, count in Counter(host.name for _, host in spread).items():
        if count > 1:
            findings.about(name).error("sparkfleet_models has two models with nodes. A host can share only one.")
    for name in dict.fromkeys(name for name, _ in spread):
        for members in _sets(name, [host for each, host in spread if each == name], findings):
            _join(name, members, findings)
    for host in hosts.values():
        if host.settings.link and not host.settings.link.addresses and host.name not in [h.name for _, h in spread]:
            findings.about(host.name).warn("sparkfleet_link has no addresses and no model has nodes, so it is unused.")
