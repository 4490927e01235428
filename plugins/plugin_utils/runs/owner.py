"""Who is running this, for the rollout lock and the history."""

import getpass
import os
import secrets
import socket
import subprocess
import time
from pathlib import Path

from ...module_utils.contract.calls import LeaseRequest
from ...module_utils.contract.state import Owner
from ...module_utils.contract.units import boot_id, now
from .documents import Fleet
from .terms import BY_VARIABLE


def _machine() -> str:
    """Name the place in which a process id means something: one boot of one machine, and one container."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {boot_id()} {namespace.stat().st_ino if namespace.exists() else ''}"


def identify(pid: int) -> Owner:
    """Describe a new run, whose playbook is this process."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    by = os.environ.get(BY_VARIABLE) or f"{user}@{socket.gethostname()}"
    return Owner(run=secrets.token_hex(8), by=by, at=now(), time=time.time(), machine=_machine(), pid=pid)


def lease(fleet: Fleet, host: str) -> LeaseRequest:
    """Ask for a host's rollout lock, for as long as that host's own variables say."""
    return LeaseRequest(owner=fleet["owner"], seconds=fleet["rules"][host]["lock_minutes"] * 60)


def has_died(holder: Owner) -> bool:
    """Say whether a run is known to have ended, which can only be known of one on this machine."""
    if holder.get("machine") != _machine():
        return False
    try:
        os.kill(holder["pid"], 0)
        return Path(f"/proc/{holder['pid']}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except ProcessLookupError:
        return True
    except OSError:
        return False


def commit(folder: Path) -> str:
    """Name the fleet folder's commit for the history, or nothing if Git does not know it."""
    try:
        command = ["git", "-C", str(folder), "describe", "--always", "--dirty", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
