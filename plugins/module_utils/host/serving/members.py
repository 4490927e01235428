"""How the hosts that share one model keep in step. Each reads the other's state over the link; none commands."""

import json
import socket
import time

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.link import STATE_PORT
from ...contract.release import group_of, is_worker, peers_of
from ...contract.words import Say
from ..base import records, system

# How long a host may be silent before it counts as lost.
SILENCE_SECONDS = 15
# How long a switch waits for the other hosts to begin theirs.
AGREE_SECONDS = 120
POLL_SECONDS = 0.3


def own_state() -> Doc:
    state = records.state()
    attempt = state["attempt"] or {}
    statuses = [system.load(path) for path in (paths.RUN / "servers").glob("*/status.json")]
    return {
        "rank": max((each for each in statuses if each.get("group")), key=lambda each: each["since"], default={}),
        "good": [group_of(each) for each in records.releases(state["last_good"]).values()],
        "trying": [] if attempt.get("step") == "restore" else attempt.get("groups", []),
        "busy": bool(attempt or state["stopped"]),
    }


def ask(address: str) -> Doc:
    """Empty if that host does not answer."""
    try:
        with socket.create_connection((address, STATE_PORT), 3) as connection, connection.makefile("rb") as stream:
            return dict(json.loads(stream.read(1 << 20)))
    except (OSError, ValueError, TypeError):
        return {}


def wants(state: Doc, release: Doc) -> bool:
    return bool(state) and group_of(release) in (*state["trying"], *state["good"])


def serves(state: Doc, release: Doc) -> bool:
    rank = state.get("rank", {})
    return bool(rank.get("group") == group_of(release) and rank["phase"] == "serving")


def agree(release: Doc, say: Say) -> None:
    """No host stops its old rank until the others are switching too."""
    deadline = time.monotonic() + AGREE_SECONDS
    for name, address in peers_of(release).items():
        while not wants(ask(address), release):
            if time.monotonic() > deadline:
                raise HostError(f"{name} did not begin its part of the switch within {AGREE_SECONDS} s")
            say(f"{release['name']}: waiting for {name}")
            time.sleep(POLL_SECONDS)


def await_drain(release: Doc, say: Say) -> None:
    """A worker's rank has to last as long as its leader has requests to finish."""
    timeouts, began = release["policy"]["timeouts"], time.monotonic()
    for name, address in peers_of(release).items() if is_worker(release) else []:
        while serves(state := ask(address), release):
            waited = time.monotonic() - began
            if waited > (timeouts["finish"] + timeouts["drain"] + 10 if state["busy"] else 5):
                return
            say(f"{release['name']}: waiting for {name} to drain")
            time.sleep(POLL_SECONDS)


def await_verdict(release: Doc, say: Say) -> None:
    """The leader verifies the model for all. A worker that hears no verdict goes back."""
    heard = time.monotonic()
    for name, address in peers_of(release).items():
        while True:
            if state := ask(address):
                heard = time.monotonic()
                if not wants(state, release):
                    raise HostError(f"its leader {name} did not keep the release")
                if group_of(release) not in state["trying"]:
                    return
            elif time.monotonic() - heard > SILENCE_SECONDS:
                raise HostError(f"its leader {name} gave no verdict")
            say(f"{release['name']}: waiting for the checks on {name}")
            time.sleep(POLL_SECONDS)
