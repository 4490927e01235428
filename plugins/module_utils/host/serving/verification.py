"""Puts a running server through its checks."""

from __future__ import annotations

import json
import re

from ...contract.errors import HostError
from ...contract.memory import chosen_cards
from ...contract.release import Release, peers_of
from ...contract.state import CheckResult, Verdict, Verified
from ...contract.units import now
from ...endpoint import checks
from ...endpoint.client import Fault
from ..probing import memory
from . import members
from .server import Flag, Server

# Below this share of its maximum under load, a GPU's clock is stuck.
_STUCK_CLOCK = 0.35
_SPECULATING = re.compile(r"\b(spec|speculative|draft|drafts|mtp)\b")


def baseline(verified: Verified) -> float:
    """Return the speed that a release has shown it can reach, or 0. Older records have only their last figure."""
    return verified.get("best_tok_s", verified.get("tok_s", 0))


def speculation(release: Release) -> list[str]:
    """Return the words of a release's command that set up speculative decoding."""
    words, is_about_it = [], False
    for word in release["argv"]:
        if word.startswith("--"):
            is_about_it = bool(_SPECULATING.search(word.partition("=")[0]))
        if is_about_it:
            words.append(word)
    return words


def verify(server: Server, earlier: Verified | None = None, last_good_tok_s: float = 0) -> Verified:
    """Run the server's checks, and raise if one fails.

    `earlier` is the model's last verification. If that was of the same release, its speed is remembered: this one may
    be sharing the engine with clients.
    """
    release = server.release
    found = _check_leader(server) if server.is_worker else _run_checks(server, last_good_tok_s)
    found["release"], found["policy"], found["at"] = release["id"], release["policy_id"], now()
    found["driver"] = server.platform.driver() if release["devices"] else ""
    if release.get("expected_kv_gib"):
        found["kv_gib"] = memory.logged_cache(server.log(server.status().get("since", 0), 5000))
    if earlier and earlier.get("release") == release["id"]:
        found["best_tok_s"] = max(baseline(earlier), baseline(found))
    return found


def stated_context(server: Server) -> int:
    """Ask the engine for its longest context. It is 0 if the engine does not say."""
    session = checks.Session(server.endpoint(2), server.name)
    try:
        if server.release["engine"] == "ollama":
            return int(json.loads(session.endpoint.text("/api/ps"))["models"][0]["context_length"])
        checks.listed(session, {})
        return int(session.context)
    except (Fault, ValueError, LookupError, TypeError):
        return 0


def _clock_trouble(server: Server) -> str:
    for card in chosen_cards(server.platform.cards(), server.release["devices"])[:1]:
        if card["mhz"] and card["max_mhz"] and card["mhz"] < card["max_mhz"] * _STUCK_CLOCK:
            return (
                f"The GPU ran at {card['mhz']} of {card['max_mhz']} MHz under load. "
                "Unless its clock is capped, shut down and unplug the power for some minutes"
            )
    return ""


def _check_leader(server: Server) -> Verified:
    for name, address in peers_of(server.release).items():
        if not members.serves(server.platform.ask(address), server.release):
            raise HostError(f"its leader {name} does not serve this release")
    return {"checks": [CheckResult(name="leader", status=Verdict.PASS, detail="")]}


def _run_checks(server: Server, last_good_tok_s: float) -> Verified:
    """Ask the engine. Raises if a check fails, or if anything but its container could have answered."""
    release, container, since = server.release, server.container(), server.status().get("since", 0)
    session = checks.Session(server.endpoint(server.policy["timeouts"]["request"]), server.name, release["task"])
    session.names, session.last_good_tok_s = list(release["aliases"]), last_good_tok_s
    session.is_shared, session.loras = server.is_busy, release.get("loras", [])
    if release["devices"]:
        session.read_clock = lambda: _clock_trouble(server)
    results = checks.verify(session, server.policy["checks"])
    # The checks only see that it has gone.
    if why := server.flag(Flag.KILLED):
        raise HostError(why, server.log(since))
    for result in results:
        if result["status"] == Verdict.FAIL:
            raise HostError(f"the check {result['name']} failed: {result['detail']}", server.log(since))
    if server.container() != container or not server.owns_port():
        raise HostError("its container did not last through the checks", server.log(since))
    found: Verified = {"checks": results, "context": session.context or stated_context(server)}
    if session.figures:
        found["ttft_ms"], found["tok_s"] = session.figures["ttft_ms"], session.figures["tok_s"]
    return found
