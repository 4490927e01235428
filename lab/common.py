"""Places, addresses and small helpers that all parts of the lab share."""

import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).parent
ROOT = SOURCE.parent
STATE = ROOT / ".lab"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sparkfleet-lab"

NAME = "sparkfleet-lab"
SUBNET = "10.213.77.0/24"
SERVICES = "10.213.77.2"
REGISTRY = f"{SERVICES}:5000"
PRIVATE_REGISTRY = f"{SERVICES}:5443"
HUB = f"http://{SERVICES}:8080"
APT = f"http://{SERVICES}:8081"

# apt refuses to run twice at once.
_INSTALLING = threading.Lock()


class LabError(Exception):
    """Something that the person running the lab has to put right."""


def say(text: str) -> None:
    print(f"lab: {text}", file=sys.stderr, flush=True)


def run(*argv: str | Path, **options: Any) -> str:
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    if done.returncode:
        raise LabError(f"{' '.join(map(str, argv[:4]))} failed:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def wait_for(what: str, ready: Callable[[], object], seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            raise LabError(f"gave up waiting for {what} after {seconds:.0f} s")
        time.sleep(0.2)


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def require(programs: dict[str, str]) -> None:
    """Have each program (the key) on PATH, installing its Debian package (the value) where we may."""
    missing = sorted({package for program, package in programs.items() if not shutil.which(program)})
    if not missing:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise LabError(f"install {', '.join(missing)} and run this again")
    say(f"installing {', '.join(missing)}")
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    with _INSTALLING:
        # One unreachable third-party source fails the update, though Debian's own lists arrive.
        subprocess.run(["apt-get", "update"], capture_output=True, env=environment)
        run("apt-get", "install", "-y", "--no-install-recommends", *missing, env=environment)
