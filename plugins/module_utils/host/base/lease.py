"""The rollout lock. It lives on the hosts, which is the one place that all controllers share."""

from __future__ import annotations

import time
from pathlib import Path
from typing import cast

from ...contract import paths
from ...contract.state import Lease, LockHolder, Owner
from . import system


def _file() -> Path:
    return paths.STATE / "rollout-lock.json"


def holder() -> Lease | None:
    lease = cast(Lease, system.load(_file()))
    return lease if lease and lease["expires"] > time.time() else None


def take(owner: Owner, seconds: float, abandoned: str = "") -> LockHolder | None:
    """Take or renew the lock. Returns the holder if that is someone else. `abandoned` names a dead run."""
    with system.exclusive("lease"):
        current = holder()
        if current and current["run"] not in (owner["run"], abandoned):
            return {**current, "minutes_left": round((current["expires"] - time.time()) / 60)}
        system.save(_file(), {**owner, "format": 1, "expires": time.time() + seconds})
        return None


def give_back(run: str | None) -> bool:
    """Free the lock if this run holds it; or, with no run, whoever holds it."""
    with system.exclusive("lease"):
        current = holder()
        if current and run in (None, current["run"]):
            _file().unlink()
            return True
        return False
