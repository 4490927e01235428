"""Stops an engine before unified memory runs out. Container limits do not see a GB10's allocations."""

from __future__ import annotations

import ctypes
import time

from ...contract import paths
from ...contract.errors import HostError
from ...contract.units import size
from ..base import processes, records, system
from ..probing import memory
from . import supervisor
from .server import Server

INTERVAL = 0.05
# Memory takes a moment to come back; without a pause one shortage would stop every server.
PAUSE = 3
_LOCK_CURRENT_AND_FUTURE_ON_FAULT = 1 | 2 | 4


def newest_server() -> Server | None:
    """The likeliest cause: servers start one at a time, so one that is still loading is also the newest."""
    statuses = [system.load(path) for path in (paths.RUN / "servers").glob("*/status.json")]
    for status in sorted(statuses, key=lambda status: -status.get("since", 0)):
        if status.get("phase") in ("starting", "serving"):
            server = Server(records.release(status["release"]))
            if processes.in_container(server.container()):
                return server
    return None


def main(floor: int) -> None:
    # The guard must not be the one that waits for swap.
    ctypes.CDLL(None).mlockall(_LOCK_CURRENT_AND_FUTURE_ON_FAULT)
    while True:
        time.sleep(INTERVAL)
        available = memory.meminfo().get("MemAvailable", floor)
        if available >= floor:
            continue
        try:
            server = newest_server()
        except HostError as error:
            print(error, flush=True)
            server = None
        if server:
            why = (
                f"the memory guard stopped it: {size(available)} was available, below the floor of {size(floor)}. "
                "Lower its memory share or its context length"
            )
            supervisor.kill(server, why)
            print(f"{server.name}: {why}", flush=True)
        time.sleep(PAUSE if server else 0.2)
