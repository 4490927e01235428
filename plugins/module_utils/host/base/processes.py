"""Which process and container is behind a port or a process id."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from ...contract.memory import Holder
from .system import read

_CONTAINER = re.compile(r"docker[-/]([0-9a-f]{64})")
_LISTENING = "0A"
# In /proc's notation: every address, 127.0.0.1, and the same two for IPv6. Only these clash with an engine.
_CLASHING = {"00000000", "0100007F", "0" * 32, "0" * 16 + "FFFF0000" + "0100007F"}


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def container_of(pid: int) -> str:
    # A container inside a container shows both ids, the inner one last.
    return ["", *_CONTAINER.findall(read(f"/proc/{pid}/cgroup"))][-1]


def in_container(container: str) -> list[int]:
    return [pid for pid in _pids() if container and container_of(pid) == container]


def signal_user(uid: int, number: int) -> int:
    """Signal every process of one of sparkfleet's own accounts, and count them."""
    theirs = [pid for pid in _pids() if re.search(rf"(?m)^Uid:\s+{uid}\s", read(f"/proc/{pid}/status"))]
    for pid in theirs:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    return len(theirs)


def describe(pid: int) -> Holder:
    """Describe a process by its name alone: other people's arguments can hold their keys."""
    return {"pid": pid, "process": read(f"/proc/{pid}/comm") or "?", "container": container_of(pid)}


def unit_of(pid: int) -> str:
    return read(f"/proc/{pid}/cgroup").rpartition("/")[2]


def _listening(table: str) -> list[list[str]]:
    """Read the listening sockets of a table in /proc/net. They come first, and the rest is slow to read."""
    try:
        with open(f"/proc/net/{table}", "rb", buffering=256) as file:
            rows = (line.decode().split() for line in islice(file, 1, None))
            return list(takewhile(lambda fields: fields[3] == _LISTENING, rows))
    except OSError:
        return []  # a kernel without IPv6


def _sockets(ports: list[int]) -> dict[str, int]:
    """Find the sockets that listen on these ports, by the names that processes' open files have for them."""
    found = {}
    for table in ("tcp", "tcp6"):
        for fields in _listening(table):
            address, port = fields[1].split(":")
            if int(port, 16) in ports and address in _CLASHING:
                found[f"socket:[{fields[9]}]"] = int(port, 16)
        if set(found.values()) == set(ports):
            break
    return found


def listeners(ports: list[int]) -> dict[int, Holder]:
    """Say who listens on each of these ports. Of processes that share a port, it is the one with the highest id."""
    sockets = _sockets(ports)
    left = set(sockets.values())
    found: dict[int, Holder] = {port: {"pid": 0, "process": "unknown", "container": ""} for port in left}
    for pid in sorted(_pids(), reverse=True):
        if not left:
            break
        for port in left.intersection(sockets[name] for name in _open_files(pid) if name in sockets):
            found[port] = {**describe(pid), "unit": unit_of(pid)}
            left.remove(port)
    return found


def _open_files(pid: int) -> list[str]:
    targets = []
    for descriptor in _listing(Path(f"/proc/{pid}/fd")):
        try:
            targets.append(os.readlink(descriptor))
        except OSError:
            continue
    return targets


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def largest(count: int) -> list[Holder]:
    """List the processes with the most private memory."""
    sizes = {}
    for pid in _pids():
        if match := re.search(r"RssAnon:\s+(\d+)", read(f"/proc/{pid}/status")):
            sizes[pid] = int(match[1]) * 1024
    return [{**describe(pid), "bytes": sizes[pid]} for pid in sorted(sizes, key=lambda pid: -sizes[pid])[:count]]
