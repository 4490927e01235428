"""What a server's supervisor tells the rest of its host, and a host tells those with which it shares a model."""

from __future__ import annotations

from typing import TypedDict

from .words import Word


class Phase(Word):
    WAITING = "waiting"
    STARTING = "starting"
    SERVING = "serving"
    STOPPING = "stopping"
    # The engine has ended, and its unit will start it again.
    ENDED = "ended"
    # It has ended, and stays down.
    HALTED = "halted"


class Ending(Word):
    """Ends of a start that the switch has to tell from an engine's own failure."""

    TIMED_OUT = "timed out"
    # A write or another call of the host's own failed.
    HOST_FAILED = "host failed"


class ServerStatus(TypedDict, total=False):
    """Empty if the server has had no supervisor since its last start. Otherwise it has the first five keys."""

    release: str
    phase: Phase
    why: str
    # When the supervisor began, which tells this run of it from any other.
    since: float
    launched: bool
    ending: Ending
    ready_at: float
    # While it serves: the time up to which the ledger has counted its service.
    counted_until: float
    # What it depends on never came.
    alone: bool
    # For a rank of a shared model: its group, whether it waits for its peers, and the `since` of those that it met.
    group: str
    meeting: bool
    met: dict[str, float]


class _EveryMemberState(TypedDict):
    rank: ServerStatus
    # The groups of its last good releases, and of those that its switch is trying.
    good: list[str]
    trying: list[str]
    # Whether it is switching, or stopped.
    busy: bool


class MemberState(_EveryMemberState, total=False):
    """What a host tells over the link."""

    # Its own rank's failures on probation, by group.
    failures: dict[str, int]
    # Whether its switch leaves a release that failed its probation, so that the others have to follow.
    falling_back: bool


class LinkAnswer(MemberState):
    """The same, with what the link's own service adds."""

    host: str
    mtu: int
