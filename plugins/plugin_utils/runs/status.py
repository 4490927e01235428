"""What each host runs, and how that differs from the inventory. See docs/fleet.md for the document."""

from typing import TypedDict

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.release import Release
from ...module_utils.contract.state import Health, HistoryEntry
from ...module_utils.contract.units import size
from ...module_utils.contract.words import Word
from ..findings import Findings
from ..planning.fleet import FleetPlan
from ..planning.schema import Settings
from ..prepare import roles
from ..prepare.common import ARCHITECTURES
from ..tables import table
from . import aftercare, planner, preflight, publishers, supply, waiting, work
from .aftercare import FellBack, ProbationStatus
from .documents import IDLE, Work
from .state import Run
from .terms import BRINGS, Pause, Scope, Verb

UNPUBLISHED = "its routes, keys or connector are not as the inventory wants them"
HEADINGS = ["Host", "Model", "Release", "Commit", "Health", "Restarts", "Differs from the inventory"]
# The health of a model that is not deployed.
ABSENT = "absent"
# What to call the other keys of a release in which it can differ.
_PARTS = {
    "weights": "the weights",
    "files": "the chat template",
    "devices": "the GPUs",
    "secret_version": "the environment or key",
    "docker_options": "the container's options",
    "companions": "the draft model or projector",
    "mounts": "the mounts",
    "names": "the names or port",
}
_WOULD = {
    Verb.NEW: "start",
    Verb.CHANGED: "restart",
    Verb.REPAIRED: "restart",
    Verb.REMOVED: "stop",
    Verb.CHECKED: "be checked",
    Verb.ENABLED: "be enabled",
}


class Presence(Word):
    UP = "up"
    # The rest did not answer: it is allowed to be off, it is needed, or it has no job.
    OFF = "off"
    LOST = "lost"
    UNUSED = "unused"


class ModelStatus(TypedDict):
    release: str | None
    health: str
    restarts: int
    # The engine's counters.
    activity: dict[str, float] | None
    nodes: list[str]
    # What a run would do, and why.
    action: Verb | None
    drift: str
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


class FleetStatus(TypedDict):
    ok: bool
    hosts: dict[str, HostStatus]


def _flags(argv: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    values = found["the model"] = []
    for word in argv:
        if word.startswith("--"):
            values = found.setdefault(word.partition("=")[0], [])
        values.append(word)
    return found


def differences(old: Release, new: Release) -> str:
    """Name the parts in which two releases differ."""
    before, after = _flags(old["argv"]), _flags(new["argv"])
    found = ["the image"] if old["image"]["digest"] != new["image"]["digest"] else []
    found += [flag for flag in before | after if before.get(flag) != after.get(flag)]
    # The nodes' group follows from the image and the flags, so it is only named if they are the same.
    parts = _PARTS if found else _PARTS | {"members": "the nodes"}
    return ", ".join(found + [words for key, words in parts.items() if old.get(key) != new.get(key)])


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
        restarts=0,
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
        status["restarts"] = server["restarts"]
        status["nodes"] = server["release"].get("hosts", [])
    return status


def _host(name: str, plan: FleetPlan, facts: Facts, own: Work, run: Run) -> HostStatus:
    # A held or stopped host gets no work, and differs all the same.
    verbs = work.changes(own["releases"], facts) if own["paused"] else own["changes"]
    host, cards, rollout = plan.hosts[name], preflight.cards(facts), facts["state"]["rollout"]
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
        commit=(rollout and rollout.get("commit")) or None,
        models={
            model: _model(model, verbs.get(model), own, facts, host.settings) for model in {**facts["servers"], **verbs}
        },
        drift=drift,
        download_bytes=supply.download_size(own, facts),
        waiting=own["waiting"],
        events=aftercare.latest_events(facts),
    )


def _unanswered(run: Run, name: str) -> HostStatus:
    state = Presence.UNUSED
    if run.is_off(name):
        state = Presence.OFF
    elif planner.has_job(run, name):
        state = Presence.LOST
    return HostStatus(state=state, why=run.losses[name]["why"], models={}, drift=[])


def drift(host: HostStatus) -> list[str]:
    """List all that differs on a host, its models first."""
    return [f"{name}: {each['drift']}" for name, each in host["models"].items() if each["drift"]] + host["drift"]


def _is_sound(host: HostStatus) -> bool:
    is_healthy = all(model["health"] == Health.HEALTHY for model in host["models"].values())
    return is_healthy and host["state"] != Presence.LOST and not drift(host)


def examine(run: Run, plan: FleetPlan, findings: Findings) -> FleetStatus:
    facts = run.facts.all()
    unpinned = {name: work.unpinned(plan.hosts[name], plan.lock) for name in facts}
    found = {
        name: work.deploy(plan.hosts[name], facts[name], plan, Scope.ALL, findings.about(name))
        for name in run.fleet["hosts"]
        if name in facts and not unpinned[name]
    }
    found |= waiting.hold_back(run, found)
    hosts = {}
    for name in run.fleet["hosts"]:
        if name not in facts:
            hosts[name] = _unanswered(run, name)
            continue
        hosts[name] = _host(name, plan, facts[name], found.get(name, IDLE), run)
        if unpinned[name]:
            hosts[name]["drift"].append(f"sparkfleet.lock has no pin for {', '.join(unpinned[name])}")
    return FleetStatus(ok=all(map(_is_sound, hosts.values())) and not findings.failed, hosts=hosts)


def _health(model: ModelStatus) -> str:
    if model["health"] != Health.HEALTHY:
        return model["health"].upper()
    if model["probation"]:
        return f"{model['health']}, {aftercare.describe_probation(model['probation'])}"
    return model["health"]


def _rows(name: str, host: HostStatus) -> list[list[str]]:
    label = name if host["state"] == Presence.UP else f"{name} ({host['state']})"
    rows = [
        [label, model, each["release"] or "", host["commit"] or "", _health(each), str(each["restarts"]), each["drift"]]
        for model, each in host["models"].items()
    ]
    if host["drift"] or not rows:
        rows.append([label, *[""] * 5, "\n".join(host["drift"]) or host.get("why", "")])
    return rows


def render(document: FleetStatus) -> str:
    hosts = document["hosts"]
    lines = [f"{name}: {host['waiting']}" for name, host in hosts.items() if host.get("waiting")]
    for name, host in hosts.items():
        lines += [f"{name}: at {each['at']}, {each['event']}: {each['detail']}" for each in host.get("events", [])]
    grid = table(HEADINGS, [row for name, host in hosts.items() for row in _rows(name, host)])
    return "\n\n".join(filter(None, [grid, "\n".join(lines)]))


def preview(hosts: dict[str, HostStatus]) -> str:
    """Say what a run would do, for `sparkfleet plan`."""
    lines = []
    for name, host in hosts.items():
        for model, each in host["models"].items():
            if each["action"]:
                lines.append(f"{name}: {model} would {_WOULD[each['action']]}: {each['drift']}")
        lines += [f"{name}: {each}" for each in host["drift"]]
        if host.get("waiting"):
            lines.append(f"{name}: {host['waiting']}")
        if host.get("download_bytes"):
            lines.append(f"{name}: would download at most {size(host['download_bytes'])}")
    return "\n".join(lines) or "A run would change nothing on the hosts that answered."
