"""Who is running this, for the rollout lock and the history."""

import getpass
import os
import secrets
import socket
import subprocess
import time
from pathlib import Path

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import boot_id, now


def _machine() -> str:
    """Process ids mean something only within one boot and one container."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {boot_id()} {namespace.stat().st_ino if namespace.exists() else ''}"


def identify(pid: int) -> Doc:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    by = f"{user}@{socket.gethostname()}"
    return {"run": secrets.token_hex(8), "by": by, "at": now(), "time": time.time(), "machine": _machine(), "pid": pid}


def has_died(holder: Doc) -> bool:
    """A run on this machine that was killed need not be waited for."""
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
    try:
        command = ["git", "-C", str(folder), "describe", "--always", "--dirty", "--exclude=*"]
        return subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
