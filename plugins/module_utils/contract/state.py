"""What a host remembers of its releases, and what it tells of its servers. See docs/formats.md."""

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


class Quarantine(TypedDict):
    model: str
    hardware: str
    at: str
    why: str
    # The policy under which it failed, or None if no other policy would have let it pass.
    policy: str | None


class Mark(TypedDict):
    """Who held or stopped a host, and when."""

    by: str
    at: str


class HostState(TypedDict):
    # Each model's release id.
    last_good: dict[str, str]
    previous: dict[str, str]
    rollout: Rollout | None
    attempt: Attempt | None
    # By release id.
    quarantine: dict[str, Quarantine]
    # By model.
    verified: dict[str, Verified]
    hold: Mark | None
    stopped: Mark | None


class Incident(TypedDict):
    at: str
    release: str
    why: str


class Ledger(TypedDict):
    """One server's failures."""

    # Against its restart budget.
    strikes: int
    # Since a run started it.
    restarts: int
    incident: Incident | None


class HistoryEntry(TypedDict):
    at: str
    event: Event
    by: str
    detail: str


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
    # Whether it starts at boot.
    enabled: bool
    container: str
    # Whether someone else's container has its name.
    swapped: bool
    restarts: int
    # Whether the front door keeps clients from it.
    withheld: bool
    incident: Incident | None


class Survey(TypedDict):
    """What a host serves, and how that is."""

    state: HostState
    units: dict[str, UnitState]
    previous: list[Release]
    servers: dict[str, ServerSurvey]


def empty_state() -> HostState:
    return HostState(
        last_good={}, previous={}, rollout=None, attempt=None, quarantine={}, verified={}, hold=None, stopped=None
    )


def quarantined(state: HostState, release: Release) -> Quarantine | None:
    """Return why a host forbids a release. One that only failed a check or a time limit is free once those change."""
    entry = state["quarantine"].get(release["id"])
    if entry and entry["policy"] in (None, release["policy_id"]):
        return entry
    return None
