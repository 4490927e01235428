"""How the hosts that share one model keep in step. Each reads the other's state over the link; none commands."""

from __future__ import annotations

from ...contract.errors import HostError
from ...contract.release import Release, finish_seconds, group_of, is_worker, peers_of
from ...contract.state import Step
from ...contract.status import MemberState, Phase, ServerStatus
from ...contract.words import Say
from ..base.platform import Platform
from ..base.records import Records
from . import server

# How long a host may be silent before it counts as lost.
SILENCE_SECONDS = 15
# How long a switch waits for the other hosts to begin theirs.
AGREE_SECONDS = 120
# How long a worker waits for a leader that serves on, and shows no sign of stopping.
_IDLE_LEADER_SECONDS = 5
POLL_SECONDS = 0.3


def own_state(platform: Platform) -> MemberState:
    state = Records(platform).state()
    attempt = state["attempt"]
    ranks = sorted((each for each in server.statuses(platform) if each.get("group")), key=lambda each: each["since"])
    shared = [each for each in server.last_good(platform, state).values() if group_of(each.release)]
    return MemberState(
        rank=ranks[-1] if ranks else ServerStatus(),
        good=[group_of(each.release) for each in shared],
        trying=attempt.get("groups", []) if attempt and attempt["step"] != Step.RESTORE else [],
        busy=bool(attempt or state["stopped"]),
        failures={group_of(each.release): each.service()["failures"] for each in shared},
        falling_back=bool(attempt and attempt.get("falling_back")),
    )


def wants(state: MemberState | None, release: Release) -> bool:
    """Say whether another host has its part of this release as last good, or is trying it."""
    return state is not None and group_of(release) in (*state["trying"], *state["good"])


def serves(state: MemberState | None, release: Release) -> bool:
    if state is None:
        return False
    return state["rank"].get("group") == group_of(release) and state["rank"]["phase"] == Phase.SERVING


def agree(platform: Platform, release: Release, say: Say) -> None:
    """Wait until the other hosts are switching too, so that no host stops its old rank alone."""
    deadline = platform.monotonic() + AGREE_SECONDS
    for name, address in peers_of(release).items():
        while not wants(platform.ask(address), release):
            if platform.monotonic() > deadline:
                raise HostError(f"{name} did not begin its part of the switch within {AGREE_SECONDS} s")
            say(f"{release['name']}: waiting for {name}")
            platform.sleep(POLL_SECONDS)


def await_drain(platform: Platform, release: Release, say: Say) -> None:
    """On a worker, wait while the leader serves: its rank has to last as long as there are requests to finish."""
    if not is_worker(release):
        return
    began = platform.monotonic()
    longest_drain = finish_seconds(release) + release["policy"]["timeouts"]["drain"] + 10
    for name, address in peers_of(release).items():
        while (leader := platform.ask(address)) and serves(leader, release):
            patience = longest_drain if leader["busy"] else _IDLE_LEADER_SECONDS
            if platform.monotonic() - began > patience:
                return
            say(f"{release['name']}: waiting for {name} to drain")
            platform.sleep(POLL_SECONDS)


def await_verdict(platform: Platform, release: Release, say: Say) -> None:
    """On a worker, wait until the leader has kept the release. Raises if it goes back, or falls silent."""
    heard = platform.monotonic()
    for name, address in peers_of(release).items():
        while True:
            if leader := platform.ask(address):
                heard = platform.monotonic()
                if not wants(leader, release):
                    raise HostError(f"its leader {name} did not keep the release")
                if group_of(release) not in leader["trying"]:
                    return
            elif platform.monotonic() - heard > SILENCE_SECONDS:
                raise HostError(f"its leader {name} gave no verdict")
            say(f"{release['name']}: waiting for the checks on {name}")
            platform.sleep(POLL_SECONDS)
