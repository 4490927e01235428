"""Gives up on work that blocks, as a read from a dead network mount or a frozen driver does."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from ...contract.errors import HostError

T = TypeVar("T")


def _whereabouts(thread: threading.Thread) -> str:
    """Name the innermost of our own functions that a thread is in."""
    frame, names = sys._current_frames().get(thread.ident or 0), []
    while frame:
        package, _, module = str(frame.f_globals.get("__name__")).rpartition(".")
        if ".host" in package and module not in ("calls", "deadline"):
            names.append(f"{module}.{frame.f_code.co_name}")
        frame = frame.f_back
    return ", called by ".join(names[:3]) or "an unknown place"


def within(seconds: float, what: str, work: Callable[[], T]) -> T:
    """Return the work's result, or raise when the time is up. It has a thread, as no signal ends some such reads."""
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if errors:
        raise errors[0]
    if not results:
        raise HostError(
            f"{what} did not end within {seconds:g} s: it is stuck in {_whereabouts(thread)}. "
            "Look on the host for a hung disk, network mount, driver or service, with `sudo dmesg` and `systemctl`."
        )
    return results[0]
