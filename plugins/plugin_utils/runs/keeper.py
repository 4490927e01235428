"""Renews a host's rollout lock for as long as the run lives, also while the host only waits for its turn.

Ansible runs one task at a time, and one task can outlast a lock. So the worker that took the lock leaves a copy of
itself behind, which has that host's connection settings and passwords.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from urllib.parse import quote

from ...module_utils.contract.errors import HostError
from . import owner
from .state import Run

LOOK_SECONDS = 1
RETRY_SECONDS = 15
LEFT_BEHIND = (
    "its rollout lock could not be given back. The next run from this machine takes it over; "
    "for any other, `sparkfleet unlock` frees it."
)


@contextlib.contextmanager
def alone(run: Run, host: str) -> Iterator[None]:
    """Keep a renewal and the unlock from crossing, which could leave the lock behind."""
    with open(run.folder / f"{quote(host, safe='')}.keeper", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def keep(run: Run, host: str, seconds: float, renew: Callable[[], bool]) -> None:
    """Renew a lock of so many `seconds` until the run gives it back or dies. `renew` says whether the run had it."""
    holder, renewed = run.fleet["owner"], time.time()
    due = renewed + seconds / 3
    while host in run.locked and not owner.has_died(holder):
        time.sleep(min(LOOK_SECONDS, seconds / 10))
        if time.time() < due:
            continue
        try:
            with alone(run, host):
                if host not in run.locked:
                    return
                is_held = renew()
        except HostError as error:
            # It may only be rebooting.
            due = time.time() + min(RETRY_SECONDS, seconds / 10)
            if time.time() > renewed + seconds:
                run.warn(host, f"its rollout lock expired, as it could not be renewed: {error}")
                return
            continue
        if not is_held:
            run.warn(host, "its rollout lock was freed or expired during this run, so another run may have changed it.")
            return
        renewed = time.time()
        due = renewed + seconds / 3


def _let_go_of_files() -> None:
    """Point every open file at nothing, or whoever reads Ansible's pipes would wait for this process too."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for name in os.listdir("/dev/fd"):
        os.dup2(nothing, int(name))


def start(run: Run, host: str, seconds: float, renew: Callable[[], bool]) -> int:
    """Keep the lock from a process in the background, which ends by itself. Return its id."""
    if child := os.fork():
        return child
    try:
        _let_go_of_files()
        keep(run, host, seconds, renew)
    except Exception as error:
        if host in run.locked:
            run.warn(host, f"its rollout lock is no longer being renewed: {error!r}")
    finally:
        os._exit(0)
