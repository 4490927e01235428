"""What a host remembers of its releases, and what it tells of its servers. See docs/reference/formats.md."""

from __future__ import annotations

from typing import TypedDict

from .release import Release
from .words import Word


class Step(Word):
    """The steps of a switch. Each is recorded before it is taken."""

    AGREE = "agree"
    DRAIN = "drain"
    STOP = "stop"
    START = "start"
    VERIFY = "verify"
    SOAK = "soak"
    RESTORE = "restore"


class Health(Word):
    HEALTHY = "healthy"
    STARTING = "starting"
    UNRESPONSIVE = "unresponsive"
    DOWN = "down"
    # Only for a model on demand: it is stopped until a request comes, or is being started for one.
    ASLEEP = "asleep"
    LOADING = "loading"


# A server in one of these answers its clients, if not at once.
WELL = (Health.HEALTHY, Health.ASLEEP, Health.LOADING)


class Verdict(Word):
    """The outcome of one check."""

    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"


class Event(Word):
    """The kinds of entry in a host's history."""

    DEPLOYED = "deployed"
    REPAIRED = "repaired"
    ROLLED_BACK = "rolled back"
    FAILED = "failed"
    RECOVERED = "recovered"
    RESTARTED = "restarted"
    HALTED = "halted"
    STOPPED = "stopped"
    STARTED = "started"
    UNHELD = "unheld"
    PRUNED = "pruned"
    TUNED = "tuned"
    UPDATED = "updated"
    REBOOTED = "rebooted"
    # The rest are a host's own decisions, as are RECOVERED, RESTARTED and HALTED.
    PROVEN = "proven"
    FELL_BACK = "fell back"
    CLEARED = "cleared"
    RETRIED = "retried"
    GUARDED = "guarded"
    LOW_DISK = "low disk"
    DISK_FREED = "disk freed"
    DAMAGED = "damaged"


class Failure(Word):
    """The ways in which a server that was serving can fail."""

    EXITED = "exited"
    HUNG = "hung"
    GUARDED = "guarded"
    # It failed the light check.
    SOUR = "sour"


class CheckResult(TypedDict):
    name: str
    status: Verdict
    detail: str


class Verified(TypedDict, total=False):
    """The last checks that a server passed. It is empty if the server has passed none."""

    release: str
    policy: str
    at: str
    checks: list[CheckResult]
    ttft_ms: int
    tok_s: float
    # The best rate of this release, where it has been verified more than once. The next release is held to that.
    best_tok_s: float
    kv_gib: float | None
    # The longest context in tokens, or 0 if the engine does not say.
    context: int
    driver: str


class _EveryRollout(TypedDict):
    run: str
    time: float


class Rollout(_EveryRollout, total=False):
    """The run that made a host's last good set."""

    commit: str


class _EveryAttempt(TypedDict):
    by: str
    boot: str
    since: float
    step: Step
    # Each model's release, as the switch is to leave them.
    target: dict[str, str]
    # The models that a restore has to bring back.
    touched: list[str]
    # The releases to quarantine if the host goes down in this step.
    suspects: list[str]


class Attempt(_EveryAttempt, total=False):
    """A switch that has begun and not ended."""

    # The groups of the shared models that it tries.
    groups: list[str]
    # Whether the host began it by itself, to leave a release that failed its probation.
    falling_back: bool


class _EveryQuarantine(TypedDict):
    model: str
    hardware: str
    at: str
    why: str
    # The policy under which it failed, or None if no other policy would have let it pass.
    policy: str | None


class Quarantine(_EveryQuarantine, total=False):
    # Only if it failed on probation: the releases that the host went back to, by model.
    fell_back_to: dict[str, str]


class Suspect(TypedDict):
    """A release that was quarantined on probation, and how it failed."""

    release: str
    failure: Failure


class Probation(TypedDict):
    """A release that a host keeps under watch. One with no such entry is proven."""

    release: str
    # The releases to go back to, by model: its own forerunner, or the models that it replaced. There may be none.
    back_to: dict[str, str]
    # Whether those are proven, and the rollout that made them.
    back_is_proven: bool
    back_rollout: Rollout | None
    # After a fall back: the release that this one replaced. If this one fails in the same way, the machine is at fault.
    suspect: Suspect | None


class _EveryMark(TypedDict):
    by: str
    at: str


class Mark(_EveryMark, total=False):
    """Who held or stopped a host, and when."""

    # Whether it is stopped only for a reboot or an update, and so starts again by itself if that run dies.
    maintenance: bool
    # Why, in that person's words.
    reason: str


class HostState(TypedDict):
    # Each model's release id.
    last_good: dict[str, str]
    previous: dict[str, str]
    # Whether a rollback has left `previous`. A state from before this key has None, and the history then tells.
    is_rolled_back: bool | None
    rollout: Rollout | None
    # The commit under which each earlier release last served, by its id.
    commits: dict[str, str]
    attempt: Attempt | None
    # By release id.
    quarantine: dict[str, Quarantine]
    # By model.
    verified: dict[str, Verified]
    hold: Mark | None
    stopped: Mark | None
    # By model. Read it with `probation_of`.
    probation: dict[str, Probation]
    # The models that a restore could not bring back, which the caretaker tries again.
    unrestored: list[str]


class Incident(TypedDict):
    at: str
    release: str
    why: str


class Service(TypedDict):
    """How one release has served on this host."""

    # Since its last failure, up to the supervisor's last count.
    seconds: float
    failures: int
    # The last of them.
    failure: Failure | None
    why: str


class Ledger(TypedDict):
    """One server's failures, and its time in service."""

    # Against its restart budget.
    strikes: int
    # Since a run started it.
    restarts: int
    incident: Incident | None
    # The boot in which a start is under way. A later boot that finds it knows that the start froze the host.
    starting: str
    # Whether a start froze or nearly froze the host. Only a person or a run then starts it again.
    endangered: bool
    # After a spent budget: when the host tries again (0 for never), and how often it has.
    retry_at: float
    retries: int
    # How long its last start took, and when one last failed. Either is 0 if there was none.
    start_seconds: float
    failed_at: float
    # By release id, for the latest few.
    service: dict[str, Service]


class _EveryHistoryEntry(TypedDict):
    at: str
    event: Event
    by: str
    detail: str


class HistoryEntry(_EveryHistoryEntry, total=False):
    # Of a switch: each value that it changed, with the old and the new.
    changes: list[str]


class Owner(TypedDict):
    """A run, as the holder of rollout locks."""

    run: str
    by: str
    at: str
    time: float
    machine: str
    pid: int


class Lease(Owner):
    """The rollout lock on one host."""

    expires: float


class LockHolder(Lease):
    """Another run's rollout lock, as a run that wanted it is told."""

    minutes_left: int


class UnitState(TypedDict):
    exists: bool
    active: bool
    enabled: bool


class ServerSurvey(TypedDict):
    release: Release
    health: Health
    # Its supervisor's last word, and whether that is about to start the engine again.
    why: str
    is_restarting: bool
    # Whether it starts at boot.
    enabled: bool
    container: str
    # Whether someone else's container has its name.
    swapped: bool
    restarts: int
    # Whether the front door keeps clients from it.
    withheld: bool
    incident: Incident | None
    # Of its release on this host: its time in service since its last failure, and its failures.
    served_seconds: float
    failures: int
    # When the host tries again after a spent budget, or 0.
    retry_at: float
    start_seconds: float


class Survey(TypedDict):
    """What a host serves, and how that is."""

    state: HostState
    units: dict[str, UnitState]
    previous: list[Release]
    # The other releases that it keeps, to fall back to.
    ways_back: list[Release]
    servers: dict[str, ServerSurvey]
    # The host's own latest decisions, the oldest first.
    events: list[HistoryEntry]
    # What is wrong with its records, and what was done about it.
    damage: list[str]


# In the history, the author of what no run asked for.
THE_HOST = "the host"


def empty_state() -> HostState:
    return HostState(
        last_good={},
        previous={},
        is_rolled_back=None,
        rollout=None,
        commits={},
        attempt=None,
        quarantine={},
        verified={},
        hold=None,
        stopped=None,
        probation={},
        unrestored=[],
    )


def probation_of(state: HostState, name: str) -> Probation | None:
    """Return a model's entry, unless an older sparkfleet has since changed the model and left the entry behind."""
    entry = state["probation"].get(name)
    return entry if entry and entry["release"] == state["last_good"].get(name) else None


def is_proven(state: HostState, name: str) -> bool:
    entry = probation_of(state, name)
    return not entry or (entry["back_is_proven"] and entry["back_to"].get(name) == entry["release"])


def is_stopped_on_purpose(state: HostState) -> bool:
    """Say whether someone has stopped the host's servers until further notice."""
    return state["stopped"] is not None and not state["stopped"].get("maintenance")


def kept_releases(state: HostState) -> set[str]:
    """Return the ids of the releases that a host may have to serve: the last good, those before, and the ways back."""
    ways_back = [each for entry in state["probation"].values() for each in entry["back_to"].values()]
    return {*state["last_good"].values(), *state["previous"].values(), *ways_back}


def quarantined(state: HostState, release: Release) -> Quarantine | None:
    """Return why a host forbids a release. One that only failed a check or a time limit is free once those change."""
    entry = state["quarantine"].get(release["id"])
    if entry and entry["policy"] in (None, release["policy_id"]):
        return entry
    return None
