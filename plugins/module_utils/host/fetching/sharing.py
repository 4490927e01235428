"""Serves the images that this host holds to the others, while a run stages them. They are in no registry."""

from __future__ import annotations

import socket
import time
from pathlib import Path

from ...contract import paths
from ...contract.errors import HostError
from ...contract.fetching import CACHE_UNIT, SHARE_UNIT, ShareRequest
from ...contract.jobs import JobResult
from ...contract.words import Say
from ..base import system
from . import cache

# The run ends it with its lock. This is for a run that dies.
LONGEST = "6h"
_START_SECONDS = 10


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def begin(request: ShareRequest, _: Say) -> JobResult:
    if system.is_active(CACHE_UNIT):
        return JobResult(changed=False)  # it serves the same folder on the same port
    system.attempt("systemctl", "stop", SHARE_UNIT)
    if _listens(port := request["port"]):
        raise HostError(
            f"port {port} is in use, and other hosts are to fetch an image there. Set sparkfleet_cache_port."
        )
    options = ["--quiet", "--collect", f"--unit={SHARE_UNIT}", f"--property=RuntimeMaxSec={LONGEST}"]
    # systemd would take a $ in the folder's name for a variable.
    folder = f"{request['data_dir']}/blobs".replace("$", "$$")
    system.run("systemd-run", *options, paths.PROGRAM, "share", folder, str(port))
    deadline = time.monotonic() + _START_SECONDS
    while not _listens(port):
        if time.monotonic() > deadline:
            raise HostError(f"its images cannot be shared. See journalctl -u {SHARE_UNIT}.")
        time.sleep(0.05)
    return JobResult(changed=False)


def serve(folder: str, port: int) -> None:
    cache.serve_as(system.account("nobody") or (65534, 65534), Path(folder), port)
