"""What each host runs, and how that differs from the inventory. See docs/reference/status.md."""

from typing import TypedDict

from ...module_utils.contract import changes
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.release import Release, is_on_demand
from ...module_utils.contract.state import WELL, Health, HistoryEntry, Quarantine
from ...module_utils.contract.words import Word
from ..findings import Findings
from ..planning.fleet import FleetPlan
from ..planning.schema import Settings
from ..prepare import roles
from ..prepare.common import ARCHITECTURES
from . import advice, aftercare, planner, preflight, publishers, supply, waiting, work
from .advice import Advice
from .aftercare import FellBack, ProbationStatus
from .documents import IDLE, Work
from .state import Run
from .terms import BRINGS, Pause, Scope, Verb

UNPUBLISHED = "its routes, keys or connector are not as the inventory wants them"
# The health of a model that is not deployed.
ABSENT = "absent"


class Presence(Word):
    UP = "up"
    # The rest did not answer: it is allowed to be off, it is needed, or it has no job.
    OFF = "off"
    LOST = "lost"
    UNUSED = "unused"


class ModelStatus(TypedDict):
    release: str | None
    health: str
    is_restarting: bool
    restarts: int
    on_demand: bool
    # How long its last start took; 0 if that is not known.
    start_seconds: float
    # The engine's counters.
    activity: dict[str, float] | None
    nodes: list[str]
    # What a run would do, and why.
    action: Verb | None
    drift: str
    # Each value that would change, with the old and the new.
    changes: list[str]
    probation: ProbationStatus | None
    fell_back: FellBack | None


class GpuStatus(TypedDict):
    celsius: int | None
    mhz: int | None
    free: int | None


class _EveryHostStatus(TypedDict):
    state: Presence | Pause
    models: dict[str, ModelStatus]
    drift: list[str]
    # All that is not well, each with the command to run next.
    advice: list[Advice]


class HostStatus(_EveryHostStatus, total=False):
    # Only if it did not answer. The rest only if it did.
    why: str
    # Whether other hosts depend on it.
    is_shared: bool
    hardware: str
    architecture: str | None
    memory_available_bytes: int
    gpus: list[GpuStatus]
    gpu_bytes: list[int | None]
    commit: str | None
    download_bytes: int
    # Why it keeps its releases for now. That is no drift.
    waiting: str
    # Its own latest decisions.
    events: list[HistoryEntry]
    # Whether its gateway, front door, connector and controller run.
    services: dict[str, str]
    quarantine: dict[str, Quarantine]


class FleetStatus(TypedDict):
    ok: bool
    hosts: dict[str, HostStatus]


def differences(old: Release, new: Release) -> str:
    """Name the parts in which two releases differ."""
    return ", ".join(each.part for each in changes.between(old, new))


def _why(model: str, verb: Verb, own: Work, facts: Facts) -> str:
    if verb == Verb.NEW:
        return "it is not deployed"
    if verb == Verb.REMOVED:
        return "it is not in the inventory"
    if verb == Verb.ENABLED:
        return "it would not start at boot"
    if verb == Verb.CHECKED:
        return work.new_driver(model, facts) or "it has not passed the checks that the inventory asks for"
    server = facts["servers"][model]
    if verb == Verb.CHANGED:
        wanted = next(each for each in own["releases"] if each["name"] == model)
        return f"the inventory changes {differences(server['release'], wanted)}"
    if server["swapped"]:
        return "its container was swapped for another"
    return "its service is stopped" if server["health"] == Health.DOWN else "it does not answer"


def _host_drift(own: Work, facts: Facts) -> list[str]:
    found = []
    for role, steps in own["steps"].items():
        files = [each["path"] for each in steps.get("files", [])]
        edited = [f"{path} differs from sparkfleet's" for path in files if facts["files"].get(path)]
        edited += [f"{path} overrides sparkfleet's unit" for path in steps.get("remove", []) if role == "agent"]
        found += edited or [roles.explain(role, steps)]
    if own["jobs"] and not own["changes"]:
        found.append("an image or weights are missing or changed")
    if facts["state"]["attempt"]:
        found.append("a switch is under way, or was interrupted")
    return found


def _model(model: str, verb: Verb | None, own: Work, facts: Facts, settings: Settings) -> ModelStatus:
    status = ModelStatus(
        release=None,
        health=ABSENT,
        is_restarting=False,
        restarts=0,
        on_demand=False,
        start_seconds=0,
        changes=[],
        activity=facts["activity"].get(model) or None,
        nodes=[],
        action=None if own["paused"] else verb,
        drift=_why(model, verb, own, facts) if verb else "",
        probation=aftercare.probation(model, facts, settings.probation_hours),
        fell_back=None,
    )
    wanted = next((each for each in own["releases"] if each["name"] == model), None)
    if wanted and verb in BRINGS and (found := aftercare.fell_back(wanted, facts)):
        status["fell_back"], status["drift"] = found, aftercare.advice(found)
    if server := facts["servers"].get(model):
        status["release"] = server["release"]["id"]
        status["health"] = server["health"]
        status["is_restarting"] = advice.is_restarting(server)
        if wanted and verb == Verb.CHANGED:
            status["changes"] = [str(each) for each in changes.between(server["release"], wanted)]
        status["restarts"], status["start_seconds"] = server["restarts"], server["start_seconds"]
        status["on_demand"] = is_on_demand(server["release"])
        status["nodes"] = server["release"].get("hosts", [])
    return status


def _host(name: str, plan: FleetPlan, facts: Facts, own: Work, run: Run) -> HostStatus:
    # A held or stopped host gets no work, and differs all the same.
    verbs = work.changes(own["releases"], facts) if own["paused"] else own["changes"]
    host, cards, made_by = plan.hosts[name], preflight.cards(facts), facts["state"]["rollout"]
    drift = _host_drift(own, facts) + aftercare.ailments(facts, host.settings.data_dir)
    if publishers.outdated(plan, [name], run):
        drift.append(UNPUBLISHED)
    return HostStatus(
        state=own["paused"] or Presence.UP,
        is_shared=host.is_gateway or host.is_cache,
        hardware=host.hardware,
        architecture=ARCHITECTURES.get(facts["os"]["machine"]),
        memory_available_bytes=facts["memory"]["MemAvailable"],
        gpus=[GpuStatus(celsius=card["celsius"], mhz=card["mhz"], free=card["free"]) for card in cards],
        gpu_bytes=[card["total"] for card in cards],
        commit=(made_by and made_by.get("commit")) or None,
        models={
            model: _model(model, verbs.get(model), own, facts, host.settings) for model in {**facts["servers"], **verbs}
        },
        drift=drift,
        download_bytes=supply.download_size(own, facts),
        waiting=own["waiting"],
        advice=advice.of_host(host, facts),
        services=advice.services(host, facts),
        quarantine=facts["state"]["quarantine"],
        events=aftercare.latest_events(facts),
    )


def _unanswered(run: Run, name: str) -> HostStatus:
    state = Presence.UNUSED
    if run.is_off(name):
        state = Presence.OFF
    elif planner.has_job(run, name):
        state = Presence.LOST
    why = run.losses[name]["why"]
    found = [advice.of_loss(name, run.losses[name])] if state == Presence.LOST else []
    return HostStatus(state=state, why=why, models={}, drift=[], advice=found)


def _advice_on_drift(name: str, host: HostStatus, own: Work, facts: Facts) -> list[Advice]:
    """Advise on what differs from the inventory, but for what the host's other advice already explains."""
    found, deploy = [], ("deploy", *advice.with_partners(name, facts))
    for model, each in host["models"].items():
        if each["fell_back"]:
            found.append(advice.fault(f"{model}: {each['drift']}", "diagnose", name))
        elif each["action"] in (*BRINGS, Verb.REMOVED):
            found.append(advice.fault(f"{model}: {each['drift']}", "deploy"))
        elif each["action"] in (Verb.ENABLED, Verb.CHECKED):
            found.append(advice.fault(f"{model}: {each['drift']}", *deploy))
    said = [each["what"] for each in host["advice"]]
    found += [advice.fault(each, *deploy) for each in _host_drift(own, facts) + facts["damage"] if each not in said]
    if UNPUBLISHED in host["drift"] and advice.STOPPED not in host["services"].values() and not found:
        found.append(advice.fault(UNPUBLISHED, "publish"))
    return found


def drift(host: HostStatus) -> list[str]:
    """List all that differs on a host, its models first."""
    return [f"{name}: {each['drift']}" for name, each in host["models"].items() if each["drift"]] + host["drift"]


def _is_sound(host: HostStatus) -> bool:
    is_healthy = all(model["health"] in WELL for model in host["models"].values())
    return is_healthy and not drift(host) and not any(each["is_fault"] for each in host["advice"])


def _drop_repeats(plan: FleetPlan, fleet: dict[str, Facts], findings: Findings) -> None:
    """Take out the warnings that a run would give of what the hosts' advice already says."""
    said: set[tuple[str | None, str]] = set()
    for name, facts in fleet.items():
        said |= {(name, each) for each in aftercare.ailments(facts, plan.hosts[name].settings.data_dir)}
        if paused := work.pause(facts["state"]):
            said.add((name, paused.warning))
    findings.items[:] = [item for item in findings.items if (item.host, item.message) not in said]


def examine(run: Run, plan: FleetPlan, findings: Findings) -> FleetStatus:
    facts = run.facts.all()
    unpinned = {name: work.unpinned(plan.hosts[name], plan.lock) for name in facts}
    unmade = {name: work.unmade(plan.hosts[name], facts[name], plan.lock) for name in facts}
    found = {
        name: work.deploy(plan.hosts[name], facts[name], plan, Scope.ALL, findings.about(name))
        for name in run.fleet["hosts"]
        if name in facts and not (unpinned[name] or unmade[name])
    }
    found |= waiting.hold_back(run, found)
    for name, own in found.items():
        run.work[name] = own
    hosts = {}
    for name in run.fleet["hosts"]:
        if name not in facts:
            hosts[name] = _unanswered(run, name)
            continue
        hosts[name] = _host(name, plan, facts[name], found.get(name, IDLE), run)
        hosts[name]["advice"] += _advice_on_drift(name, hosts[name], found.get(name, IDLE), facts[name])
        if unpinned[name]:
            missing = f"sparkfleet.lock has no pin for {', '.join(unpinned[name])}"
            hosts[name]["drift"].append(missing)
            hosts[name]["advice"].append(advice.fault(missing, "pin"))
        elif unmade[name]:
            missing = f"the image {', '.join(unmade[name])} has yet to be made"
            hosts[name]["drift"].append(missing)
            hosts[name]["advice"].append(advice.fault(missing, "deploy"))
    _drop_repeats(plan, facts, findings)
    return FleetStatus(ok=all(map(_is_sound, hosts.values())) and not findings.failed, hosts=hosts)
