"""Decides which hosts `restart`, `reboot` and `update-os` take, and in what order."""

from typing import Any, cast

from ...module_utils.contract import operations
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.jobs import JobResult
from ...module_utils.contract.maintenance import BootResult, UpdatesResult
from ...module_utils.contract.operations import Job
from ...module_utils.contract.state import is_stopped_on_purpose
from ...module_utils.contract.units import boot_id
from ..findings import Findings
from ..planning.fleet import FleetPlan
from ..prepare import agent, roles
from . import waves
from .documents import Order
from .state import Run
from .terms import Mode, Phase
from .turn import healthy

# These two stand for what a reboot stops besides models. No model can have such a name.
_MACHINE, _ENTRANCE = "the machine", "the entrance"
_VERBS = {
    Mode.RESTART: ("restart", "restarted"),
    Mode.REBOOT: ("reboot", "rebooted"),
    Mode.UPDATE_OS: ("update", "updated"),
}


def partners(run: Run, host: str) -> set[str]:
    """Name the hosts with which this one runs a model. They go down and come back together."""
    releases = [server["release"] for server in run.facts[host]["servers"].values()]
    return {name for release in releases for name in release.get("hosts", [])} - {host}


def is_entrance(run: Run, host: str) -> bool:
    """Say whether clients reach models through this host."""
    described = (run.network.get() or {}).get(host)
    return bool(described and (described["entrance"] or described["tunnels"]))


def lasting_units(facts: Facts) -> list[str]:
    """Name sparkfleet's services that are running, and so have to run after the boot. The recovery ends by itself."""
    states = {unit: facts["units"][unit] for unit in roles.WATCHED_UNITS if unit != agent.RECOVER}
    return [unit for unit, state in states.items() if state["active"] and state["enabled"]]


def _refusal(run: Run, host: str, plan: FleetPlan, chosen: list[str]) -> str:
    """Say why a host cannot be taken, or nothing."""
    facts = run.facts[host]
    leave_it = f"Leave it out with --limit '!{host}'"
    if facts["boot"] == boot_id() and run.fleet["mode"] != Mode.RESTART:
        return f"it is the machine that runs this command. {leave_it}, and reboot it by hand: that drains it too."
    if agent.is_outdated(facts):
        return "its sparkfleet-host is of another version. Run site.yml first."
    if absent := sorted(partners(run, host) - set(chosen)):
        return f"it shares a model with {', '.join(absent)}, which is not in this run. They can only go down together."
    if run.fleet["mode"] != Mode.UPDATE_OS:
        return ""
    if not facts["packages"]:
        return f"it runs {facts['os']['id']}, and update-os knows only apt. {leave_it}."
    if facts["os"]["dgx"] and not plan.hosts[host].settings.allow_dgx_update:
        return (
            "an update of DGX OS replaces its kernel and its driver, and apt cannot undo that. "
            "Set sparkfleet_allow_dgx_update: true, or update it in the DGX Dashboard."
        )
    return ""


def choose(run: Run, plan: FleetPlan, facts: dict[str, Facts], findings: Findings) -> Order:
    """Find the hosts to take and the replicas to lock with them, and refuse a host that cannot be taken."""
    chosen = [name for name, each in facts.items() if roles.is_installed(each)]
    for name in facts:
        if name not in chosen:
            findings.about(name).warn("sparkfleet is not installed on it, so it is left alone.")
        elif refusal := _refusal(run, name, plan, chosen):
            findings.about(name).error(refusal)
    models = {model for name in chosen for model in facts[name]["servers"]}
    replicas = [name for name, wanted in run.fleet["wants"].items() if models.intersection(wanted)]
    phases = {Phase.LOCK: [chosen], Phase.STAGE: [chosen if run.fleet["mode"] == Mode.UPDATE_OS else []]}
    return Order(phases=phases, outside=[name for name in replicas if name not in run.fleet["hosts"]], canaries=[])


def _due(run: Run) -> list[str]:
    """Name the hosts to reboot. One that is up to date is among them only for a partner's sake."""
    (chosen,) = run.order.read()["phases"][Phase.LOCK]
    if run.fleet["mode"] == Mode.RESTART:
        return [name for name in chosen if run.facts[name]["servers"]]
    behind = {name for name in chosen if name not in run.up_to_date}
    return [name for name in chosen if name in behind or behind & partners(run, name)]


def _member(run: Run, host: str, is_due: bool) -> waves.Member:
    serves = healthy(run.servers(host))
    member = waves.Member(host, healthy=serves, wants=serves, batch_size=run.fleet["rules"][host]["batch_size"])
    if not is_due:
        return member
    facts = run.facts[host]
    member.kind = " ".join([*sorted(facts["pci"]), facts["os"]["id"], facts["os"]["version"], facts["os"]["machine"]])
    member.switches, member.partners = True, partners(run, host)
    member.stops = member.wants = member.healthy = serves | {_MACHINE, *[_ENTRANCE] * is_entrance(run, host)}
    return member


def _is_verifiable(run: Run, host: str) -> bool:
    facts = run.facts[host]
    return bool(facts["servers"]) and not is_stopped_on_purpose(facts["state"])


def order(run: Run) -> None:
    """Order the reboots. Hosts that run no model can prove nothing of an update, and so come last, one by one."""
    due = _due(run)
    serving = [name for name in due if any(_is_verifiable(run, each) for each in (name, *partners(run, name)))]
    schedule = waves.schedule([_member(run, name, name in serving) for name in run.fleet["wants"]])
    planned = run.order.read()
    planned["phases"][Phase.MAINTAIN] = [*schedule.waves, *([name] for name in due if name not in serving)]
    planned["canaries"] = schedule.canaries
    run.order.put(planned)


def record(run: Run, host: str, job: Job[Any, Any], result: JobResult) -> None:
    """Keep what later steps need of a job's result."""
    if job == operations.FETCH_UPDATES and not cast(UpdatesResult, result)["is_due"]:
        run.up_to_date[host] = True
    elif job == operations.PREPARE_BOOT:
        run.boots[host] = cast(BootResult, result)["boot"]
    elif job == (operations.RESUME if run.fleet["mode"] == Mode.RESTART else operations.KEEP_BOOT):
        run.results[host] = result


def happened(run: Run, host: str, dry: bool) -> str:
    """Say in a word or two, for the report, what the run did with a host."""
    mode = Mode.REBOOT if host in run.up_to_date else run.fleet["mode"]
    if dry:
        return f"would {_VERBS[mode][0]}"
    if host in run.results:
        return _VERBS[mode][1] if run.results[host]["changed"] else "left stopped"
    return "up to date" if host in run.up_to_date else "not reached"
