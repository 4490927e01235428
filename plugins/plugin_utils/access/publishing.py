"""Which hosts have files to publish, and what their proofs are asked."""

from pathlib import Path

from ...module_utils.contract.legacy import Doc
from ..findings import Findings
from ..planning.fleet import FleetPlan, HostPlan
from ..runs.state import Run
from . import proxy, tokios, tunnel
from .network import Bundle, Network, services

ROLES = {"gateway", "connector"}
# The services that each scope of a run publishes.
SCOPES = {
    "gateway": ["proxy"],
    "metrics": ["proxy"],
    **{scope: ["proxy", "relay", "connector"] for scope in ("all", "publish", "connector")},
}


def wanted(host: HostPlan, run: Run) -> list[str]:
    return [each for each in services(host, run.facts[host.name]) if each in SCOPES.get(run.fleet["scope"], [])]


def bundle(service: str, host: HostPlan, network: Network) -> Bundle | None:
    if service == "proxy":
        return proxy.bundle(host, network, Path(network.run.fleet["folder"]))
    if service == "relay":
        return tunnel.far_end(host, network)
    if host.settings.tokios:
        return tokios.bundle(host, host.settings.tokios, network)
    return tunnel.near_end(host, host.settings.tunnel, network) if host.settings.tunnel else None


def is_current(made: Bundle, status: Doc) -> bool:
    return bool(status["version"] == made.version and status["intact"])


def proof(made: Bundle, host: HostPlan, network: Network) -> Doc:
    if made.service == "proxy":
        return {"replicas": proxy.serving_replicas(host, network)}
    if made.service == "relay":
        return {"tunnels": {name: each for name, each in host.place.tunnels.items() if network.access(name)}}
    # A model that is down cannot show whether the connector works.
    is_up = any(network.served(name, healthy=True) for name in network.hosts)
    return made.proof if is_up else {**made.proof, "deployments": []}


def needs_proof(service: str, host: HostPlan, network: Network) -> bool:
    facts = network.access(host.name)
    if (
        service == "proxy"
        and facts["unreached"]
        and set(facts["unreached"]) & set(proxy.serving_replicas(host, network))
    ):
        return True
    return not facts["bundles"][service]["proven"]


def outdated(plan: FleetPlan, hosts: list[str], run: Run) -> list[str]:
    network, found = Network(run), []
    for name in hosts:
        host = plan.hosts[name]
        for service in wanted(host, run):
            made = bundle(service, host, network)
            status = network.access(name)["bundles"][service]
            if made and (not is_current(made, status) or needs_proof(service, host, network)):
                found.append(name)
    return found


def choose(run: Run, stale: list[str], findings: Findings) -> list[str]:
    """Those hosts, and the ones whose files can change with what this run does to others."""
    network, work = Network(run), run.work.all()
    if not network.hosts or run.fleet["scope"] not in SCOPES:
        return []
    seen = [name for name in run.fleet["hosts"] if network.access(name)]
    prepared = {name for name in seen if ROLES & set(work[name]["steps"])}
    chosen = {*stale, *prepared, *(name for name in seen if work[name]["switch"])}
    gateways = {name for name, each in network.hosts.items() if each["gateway"]}
    newcomers = [name for name in chosen if name in prepared or "new" in work[name]["changes"].values()]
    for name in sorted(gateways - set(seen)) if any(network.hosts[name]["names"] for name in newcomers) else []:
        findings.about(name).warn(
            "this gateway is not in the run, and learns of new hosts and models only in one with both."
        )
    callers = gateways | {name for name, each in network.hosts.items() if each["monitor"]}
    chosen |= set(seen) if prepared & callers else callers if chosen else set()
    for name, each in network.hosts.items():
        ends = {name, *each["tunnels"]}
        if len(ends) > 1 and chosen & ends:
            chosen |= ends
        for far in sorted(set(each["tunnels"]) & prepared) if name not in seen else []:
            findings.about(far).warn(f"its relay {name} is not in the run. A new tunnel needs a run with both.")
    return [
        name
        for name in seen
        if name in chosen
        and (name in {*stale, *prepared} or any(each["version"] for each in network.access(name)["bundles"].values()))
    ]
