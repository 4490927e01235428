"""Which hosts of a run have files to publish."""

import functools

from ...module_utils.contract.access import Service
from ..access import publishing
from ..access.network import Network, services
from ..findings import Findings
from ..planning.plans import FleetPlan, HostPlan
from .documents import Work
from .state import Run
from .terms import Verb

# The preparing roles that give a host a new identity or service.
ROLES = {"gateway", "connector"}
# The services that each scope of a run publishes.
SCOPES = {
    "gateway": [Service.PROXY],
    "metrics": [Service.PROXY],
    **{scope: list(Service) for scope in ("all", "publish", "connector")},
}


def network_of(run: Run) -> Network:
    """Give the network as the run knows it now. Each host's documents are read once, when they are first needed."""
    return Network(run.network.get() or {}, functools.cache(run.access.get), functools.cache(run.servers))


def wanted(host: HostPlan, run: Run) -> list[Service]:
    """List those of a host's services that the run's scope covers."""
    covered = SCOPES.get(run.fleet["scope"], [])
    return [each for each in services(host, run.facts[host.name]) if each in covered]


def outdated(plan: FleetPlan, hosts: list[str], run: Run) -> list[str]:
    """Keep those of these hosts that have a service to publish or to prove."""
    network, found = network_of(run), []
    for name in hosts:
        host = plan.hosts[name]
        made = [publishing.publication(service, host, network, plan.folder) for service in wanted(host, run)]
        if any(each and publishing.is_due(each, host, network) for each in made):
            found.append(name)
    return found


def _warn_of_absent_gateways(network: Network, seen: list[str], newcomers: set[str], findings: Findings) -> None:
    if not any(network.hosts[name]["names"] for name in newcomers):
        return
    for name, each in sorted(network.hosts.items()):
        if each["gateway"] and name not in seen:
            findings.about(name).warn(
                "this gateway is not in the run, and learns of new hosts and models only in one with both."
            )


def _warn_of_absent_relays(network: Network, seen: list[str], prepared: set[str], findings: Findings) -> None:
    for name, each in network.hosts.items():
        if name not in seen:
            for far in sorted(set(each["tunnels"]) & prepared):
                findings.about(far).warn(f"its relay {name} is not in the run. A new tunnel needs a run with both.")


def _affected(network: Network, changing: set[str], prepared: set[str]) -> set[str]:
    """Add to the changing hosts those whose files can change with them."""
    callers = {name for name, each in network.hosts.items() if each["gateway"] or each["monitor"]}
    if prepared & callers:
        # Every front door pins a caller's identity.
        return set(network.hosts)
    affected = changing | callers if changing else set()
    for name, each in network.hosts.items():
        ends = {name, *each["tunnels"]}
        if affected & ends:
            affected |= ends
    return affected


def _with_new_models(hosts: set[str], work: dict[str, Work]) -> set[str]:
    return {name for name in hosts if Verb.NEW in work[name]["changes"].values()}


def _has_published(name: str, network: Network) -> bool:
    return any(status["version"] for status in network.access(name)["bundles"].values())


def choose(run: Run, stale: list[str], findings: Findings) -> list[str]:
    """List the `stale` hosts, and the ones whose files can change with what this run does to others."""
    network, work = network_of(run), run.work.all()
    if not network.hosts or run.fleet["scope"] not in SCOPES:
        return []
    seen = [name for name in run.fleet["hosts"] if network.seen(name)]
    prepared = {name for name in seen if ROLES & set(work[name]["steps"])}
    certain = {*stale, *prepared}
    changing = certain | {name for name in seen if work[name]["switch"]}
    _warn_of_absent_gateways(network, seen, prepared | _with_new_models(changing, work), findings)
    _warn_of_absent_relays(network, seen, prepared, findings)
    affected = _affected(network, changing, prepared)
    return [name for name in seen if name in certain or (name in affected and _has_published(name, network))]
