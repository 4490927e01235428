"""Stops an engine before unified memory runs out. Container limits do not see a GB10's allocations."""

from __future__ import annotations

import ctypes
import time

from ...contract.errors import HostError
from ...contract.state import Failure
from ...contract.status import Phase
from ...contract.units import size
from ..base import processes
from ..base.records import Records
from ..probing import memory
from . import server
from .linux import LOCAL
from .server import Server

INTERVAL = 0.05
# Memory takes a moment to come back; without a pause one shortage would stop every server.
PAUSE = 3
_LOCK_CURRENT_AND_FUTURE_ON_FAULT = 1 | 2 | 4


def newest_server() -> Server | None:
    """Find the likeliest cause. Servers start one at a time, so one that is still loading is also the newest."""
    for status in sorted(server.statuses(LOCAL), key=lambda status: -status.get("since", 0)):
        if status.get("phase") in (Phase.STARTING, Phase.SERVING):
            found = Server(LOCAL, Records().release(status["release"]))
            if processes.in_container(found.container()):
                return found
    return None


def reason(available: int, floor: int) -> str:
    return (
        f"the memory guard stopped it: {size(available)} was available, below the floor of {size(floor)}. "
        "Lower its memory share or its context length; or, if it is known to run this close to the limit, "
        "sparkfleet_memory_floor_gib"
    )


def _stop_newest(why: str) -> bool:
    try:
        if found := newest_server():
            found.kill(Failure.GUARDED, why)
            print(f"{found.name}: {why}", flush=True)
    except (HostError, OSError) as error:
        print(error, flush=True)
        return False
    return found is not None


def main(floor: int) -> None:
    # The guard must not be the one that waits for swap.
    if ctypes.CDLL(None).mlockall(_LOCK_CURRENT_AND_FUTURE_ON_FAULT):
        print("the guard cannot lock its own memory, so it may be slow when the host swaps", flush=True)
    while True:
        time.sleep(INTERVAL)
        available = memory.meminfo().get("MemAvailable", floor)
        if available < floor:
            time.sleep(PAUSE if _stop_newest(reason(available, floor)) else 0.2)
