"""The rollout lock. It lives on the hosts, which is the one place that all controllers share."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, cast

from ...contract.state import Lease, LockHolder, Owner
from . import system
from .disk import LocalDisk
from .store import Store

if TYPE_CHECKING:
    from .platform import Disk

_NAME = "rollout-lock.json"


def holder(disk: Disk | None = None) -> Lease | None:
    """Return the lock if a run holds it. A damaged one is held by nobody."""
    lease = cast("Lease | None", Store(disk or LocalDisk()).load(_NAME))
    return lease if lease and lease["expires"] > time.time() else None


def take(owner: Owner, seconds: float, abandoned: str = "") -> LockHolder | None:
    """Take or renew the lock. Returns the holder if that is someone else. `abandoned` names a dead run."""
    with system.exclusive("lease"):
        current = holder()
        if current and current["run"] not in (owner["run"], abandoned):
            return {**current, "minutes_left": round((current["expires"] - time.time()) / 60)}
        # A run has to get through to a full disk, if only to prune it.
        Store(LocalDisk()).save(_NAME, {**owner, "expires": time.time() + seconds}, may_wait=True)
        return None


def give_back(run: str | None) -> bool:
    """Free the lock if this run holds it; or, with no run, whoever holds it, and also if it is damaged."""
    with system.exclusive("lease"):
        store, current = Store(LocalDisk()), holder()
        if (current and run in (None, current["run"])) or store.is_damaged(_NAME):
            store.remove(_NAME)
            return True
        return False
