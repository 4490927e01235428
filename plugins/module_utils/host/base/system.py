"""Paths, processes and durable files."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import pwd
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ... import atomic
from ...contract import paths
from ...contract.errors import HostError
from ...contract.state import UnitState
from ...contract.words import FreeForm


def attempt(*argv: str, timeout: float | None = 60, **options: Any) -> tuple[int, str]:
    """Run a program, and return its exit status and output, also if it is missing (127) or hangs (124)."""
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    try:
        done = subprocess.run(
            argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=timeout, errors="replace", **options
        )
    except OSError as error:
        return 127, f"{argv[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        return 124, f"{argv[0]} did not finish in {timeout} s"
    return done.returncode, done.stdout.strip()


def run(*argv: str, **options: Any) -> str:
    status, output = attempt(*argv, **options)
    if status:
        raise HostError(f"{' '.join(argv[:3])} failed: {output[-500:]}")
    return output


def read(path: str | Path) -> str:
    """Read a file of the system's that need not be there or be readable, such as one in /proc."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


write = atomic.replace


def make_folder(path: Path, mode: int = 0o755, group: int = -1) -> None:
    """Make a folder with exactly this mode, whatever the umask: services of other users have to get through it."""
    path.mkdir(parents=True, exist_ok=True)
    os.chown(path, -1, group)
    path.chmod(mode)


def account(name: str) -> tuple[int, int] | None:
    try:
        return pwd.getpwnam(name).pw_uid, pwd.getpwnam(name).pw_gid
    except KeyError:
        return None


def sha256(path: str | Path) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return None


def journal(unit: str, since: float, lines: int) -> str:
    attempt("journalctl", "--sync")
    command = ["journalctl", "--no-pager", "--quiet", "--all", "-o", "cat", "-n", str(lines), "-u", unit]
    return attempt(*command, f"--since=@{since:.6f}")[1]


def parse(text: str, path: Path) -> FreeForm:
    """Parse the JSON that was read from a file, for the caller to give a type."""
    try:
        return json.loads(text)
    except ValueError as error:
        raise HostError(f"{path} is damaged ({error}). Restore it, or remove it to start afresh.") from error


def load(path: Path) -> FreeForm:
    """Read a JSON file. The result is empty if there is no such file."""
    try:
        return parse(path.read_text(encoding="utf-8", errors="replace"), path)
    except FileNotFoundError:
        return {}


def save(path: Path, document: Mapping[str, object]) -> None:
    write(path, json.dumps(document, indent=1) + "\n")


@contextmanager
def exclusive(name: str) -> Iterator[None]:
    """Let in one process at a time on this host. The kernel lets go when the holder dies."""
    paths.RUN.mkdir(parents=True, exist_ok=True)
    with open(os.open(paths.RUN / f"{name}.lock", os.O_WRONLY | os.O_CREAT, 0o600)) as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def unit_states(names: list[str]) -> dict[str, UnitState]:
    if not names:
        return {}
    status, output = attempt("systemctl", "show", "--property=LoadState,ActiveState,UnitFileState", "--", *names)
    blocks = output.split("\n\n") if status == 0 else [""] * len(names)
    states: dict[str, UnitState] = {}
    for name, block in zip(names, blocks, strict=True):
        values = dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
        states[name] = {
            "exists": values.get("LoadState") == "loaded",
            "active": values.get("ActiveState") in ("active", "activating", "reloading"),
            "enabled": values.get("UnitFileState") in ("enabled", "static"),
        }
    return states


def is_active(unit: str) -> bool:
    return unit_states([unit])[unit]["active"]
