"""Tells the host's proxy which servers may take requests. Without a proxy, only the marks are kept."""

from __future__ import annotations

import time
from pathlib import Path

from ...contract.words import Say
from ..base import system
from . import members, server
from .server import Server

USER = "sparkfleet-proxy"
ADMITTED = Path("/run/sparkfleet-door/admitted")
# Longer than a gateway's health checks take to notice each change.
NOTICE_DRAIN_SECONDS, NOTICE_ADMIT_SECONDS = 2, 1
FINISH_SECONDS = 600
_OPEN_STATES = {"01", "02", "08"}  # established, connecting, and closed with a reply still to pass on


def exists() -> bool:
    return ADMITTED.parent.exists()


def _lines(each: Server) -> list[str]:
    withheld = system.read(each.withheld)
    if each.status().get("phase") != "serving" or withheld == "closed" or each.is_worker:
        return []
    state = "draining" if withheld or each.silent.exists() else "open"
    return [f"{name} {state} {each.release['port']} {each.key}\n" for name in (each.name, *each.release["aliases"])]


def refresh() -> None:
    if exists() and (account := system.account(USER)):
        with system.exclusive("door"):
            text = "".join(line for each in server.running() for line in _lines(each))
            system.write(ADMITTED, text, 0o640, (0, account[1]))


def build() -> None:
    """Before the proxy starts."""
    if account := system.account(USER):
        system.make_folder(ADMITTED.parent, 0o750, account[1])
        refresh()


def _withhold(servers: list[Server], state: str) -> None:
    for each in servers:
        system.write(each.withheld, state)
    refresh()


def close(each: Server) -> None:
    _withhold([each], "closed")


def admit(each: Server) -> None:
    if each.withheld.exists():
        each.withheld.unlink()
        refresh()
        time.sleep(NOTICE_ADMIT_SECONDS if exists() else 0)


def _open_requests(port: int) -> int:
    """By the proxy's connections to the engine, which also counts those of workers from before a reload."""
    uid = str((system.account(USER) or [None])[0])
    rows = [line.split() for line in system.read("/proc/net/tcp").splitlines()[1:]]
    return sum(row[2].endswith(f":{port:04X}") and row[3] in _OPEN_STATES and row[7] == uid for row in rows)


def drain(servers: list[Server], say: Say) -> None:
    """Send new requests elsewhere, and let the open ones end."""
    serving = [each for each in servers if _lines(each)] if exists() else []
    if serving:
        _withhold(serving, "draining")
        time.sleep(NOTICE_DRAIN_SECONDS)
    _withhold(servers, "closed")
    began = time.monotonic()
    for each in serving:
        deadline = began + each.policy["timeouts"].get("finish", FINISH_SECONDS)
        while (count := _open_requests(each.release["port"])) and time.monotonic() < deadline:
            if each.silent.exists():
                break
            say(f"{each.name}: waiting for {count} open requests")
            time.sleep(0.2)
    for each in servers:
        members.await_drain(each.release, say)
        each.drain()


def mind(each: Server) -> None:
    """Keep clients away from an engine that has frozen, long before the watchdog ends it."""
    misses = 0
    while True:
        time.sleep(5)
        misses = 0 if not exists() or each.endpoint(10).answers() else misses + 1
        if (misses >= 2) != each.silent.exists():
            each.silent.touch() if misses >= 2 else each.silent.unlink()
            refresh()
