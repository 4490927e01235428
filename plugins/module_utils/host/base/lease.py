"""The rollout lock. It lives on the hosts, which is the one place that all controllers share."""

from __future__ import annotations

import time

from ...contract import paths
from ...contract.legacy import Doc
from . import system


def holder() -> Doc | None:
    lease = system.load(paths.STATE / "rollout-lock.json")
    return lease if lease and lease["expires"] > time.time() else None


def take(owner: Doc, seconds: float, abandoned: str = "") -> Doc | None:
    """Take or renew the lock. Returns the holder if that is someone else. `abandoned` names a dead run."""
    with system.exclusive("lease"):
        current = holder()
        if current and current["run"] not in (owner["run"], abandoned):
            return {**current, "minutes_left": round((current["expires"] - time.time()) / 60)}
        system.save(paths.STATE / "rollout-lock.json", {**owner, "format": 1, "expires": time.time() + seconds})
        return None


def give_back(run: str | None) -> bool:
    """With no run, whoever holds it."""
    with system.exclusive("lease"):
        current = holder()
        if current and run in (None, current["run"]):
            (paths.STATE / "rollout-lock.json").unlink()
            return True
        return False
