"""Joins the hosts that share one model, and gives each its rank and its address on the link."""

import ipaddress

from ..engines import ENGINES
from ..findings import Findings
from .addresses import of_rank
from .model import Members, ModelPlan, Shared
from .plans import HostPlan
from .schema import Link


def link_addresses(host: HostPlan, rank: int | None, count: int) -> list[str]:
    """Return a host's addresses on the link: those that it was given, or else those of its rank, if it has one."""
    if host.settings.link and host.settings.link.addresses:
        return host.settings.link.addresses
    return [] if rank is None else of_rank(host.settings.link or Link(), rank, count)


def _shared(model: ModelPlan) -> Shared:
    env = {name: value for name, value in model.merged.env.items() if name not in model.secret_env}
    return Shared(model.source.path or model.pin_key, dict(model.merged.args), env, model.files)


def _sets(name: str, hosts: list[HostPlan], findings: Findings) -> list[list[HostPlan]]:
    """Divide the hosts on which a model has several nodes into the sets that share it, in the inventory's order."""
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


def _names(hosts: list[HostPlan]) -> str:
    return " and ".join(host.name for host in hosts)


def _are_alike(name: str, hosts: list[HostPlan]) -> bool:
    # A host that has not been looked at may have been planned for other hardware.
    known = [host for host in hosts if not host.assumed] or hosts
    first, *others = (host.models[name] for host in known)
    return all(each.image_key == first.image_key and _shared(each) == _shared(first) for each in others)


def _model_problem(name: str, hosts: list[HostPlan]) -> str:
    """Say why these hosts cannot share the model, or nothing."""
    if not all(host.models[name].engine.spans_hosts for host in hosts):
        able = " or ".join(engine.name for engine in ENGINES.values() if engine.spans_hosts)
        return f"sparkfleet_models.{name}.nodes needs the engine {able}. Remove it."
    if not _are_alike(name, hosts):
        return (
            f"{_names(hosts)} share it, so they need the same image, model, args and env. Remove what sets them apart."
        )
    leader = hosts[0].models[name]
    ranks = leader.engine.ranks(leader.merged.args)
    if ranks > 1 and ranks % len(hosts):
        return f"its {ranks} ranks do not divide among {len(hosts)} nodes. Correct args.tensor-parallel-size, or nodes."
    return ""


def _link_problem(hosts: list[HostPlan], addresses: list[str]) -> str:
    """Say why these hosts cannot reach each other over their link, or nothing."""
    interfaces = [ipaddress.ip_interface(each) for each in addresses]
    links = [host.settings.link or Link() for host in hosts]
    if len({(each.ring, each.first_subnet) for each in links}) > 1:
        return f"sparkfleet_link.ring and first_subnet must be the same on {_names(hosts)}."
    if links[0].ring and (len(hosts) < 3 or any(each.addresses for each in links)):
        return "sparkfleet_link.ring is for three or more nodes, and chooses its own addresses: set only first_subnet."
    is_one_subnet = len({each.network for each in interfaces}) == 1
    if len({each.ip for each in interfaces}) < len(hosts) or not (is_one_subnet or links[0].ring):
        return f"sparkfleet_link.addresses of {_names(hosts)} must each start with its own address in one subnet."
    if len({each.mtu for each in links}) > 1:
        return f"sparkfleet_link.mtu must be the same on {_names(hosts)}."
    return ""


def _join(name: str, hosts: list[HostPlan], findings: Findings) -> None:
    addresses = [link_addresses(host, rank, len(hosts))[0] for rank, host in enumerate(hosts)]
    if problem := _model_problem(name, hosts) or _link_problem(hosts, addresses):
        findings.about(hosts[0].name, name).error(problem)
        return
    bare = [each.partition("/")[0] for each in addresses]
    for rank, host in enumerate(hosts):
        model = host.models[name]
        model.members = Members([each.name for each in hosts], bare, rank, _shared(model))
        flags, env = model.engine.node_settings(model.merged.args, bare, rank)
        for flag, value in flags.items():
            model.merged.put("args", flag, value, "nodes")
        for variable, text in env.items():
            model.merged.put("env", variable, text, "nodes")


def join(hosts: dict[str, HostPlan], findings: Findings) -> None:
    """Join the hosts of every model that has several nodes."""
    sharing: dict[str, list[HostPlan]] = {}
    for host in hosts.values():
        spread = [name for name, model in host.models.items() if model.node_count > 1]
        for name in spread:
            sharing.setdefault(name, []).append(host)
        if len(spread) > 1:
            findings.about(host.name).error("sparkfleet_models has two models with nodes. A host can share only one.")
        if not spread and host.settings.link and not host.settings.link.addresses:
            findings.about(host.name).warn("sparkfleet_link has no addresses and no model has nodes, so it is unused.")
    for name, its_hosts in sharing.items():
        for members in _sets(name, its_hosts, findings):
            _join(name, members, findings)
