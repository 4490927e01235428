"""The real host, behind the Platform interface."""

from __future__ import annotations

import json
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import cast

from ...contract import access
from ...contract.link import STATE_PORT
from ...contract.memory import Card, Holder
from ...contract.status import LinkAnswer
from ...contract.units import boot_id
from ...endpoint.client import Endpoint
from ..base import containers, processes, system
from ..base.disk import LocalDisk
from ..probing import gpus

AT_BOOT = Path("/etc/systemd/system/multi-user.target.wants")
# In /proc/net/tcp: established, connecting, and closed with a reply still to pass on.
_OPEN_STATES = {"01", "02", "08"}


class Linux(LocalDisk):
    def time(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def boot_id(self) -> str:
        return boot_id()

    def start_unit(self, unit: str) -> None:
        system.run("systemctl", "start", unit, timeout=None)

    def stop_unit(self, unit: str) -> None:
        system.run("systemctl", "stop", unit, timeout=None)
        system.attempt("systemctl", "reset-failed", unit)

    def is_active(self, unit: str) -> bool:
        return system.is_active(unit)

    def servers_at_boot(self) -> set[str]:
        # By the links: an older systemd reports the state that it saw at its last reload.
        return {link.name for link in AT_BOOT.glob("sparkfleet-server@*")}

    def set_at_boot(self, units: set[str], enabled: bool) -> None:
        # A reload can take the GPU away from other people's containers.
        system.run("systemctl", "enable" if enabled else "disable", "--no-reload", *sorted(units))

    def docker_life(self) -> str:
        _, output = system.attempt("systemctl", "show", "--property=ActiveState,InvocationID", "docker.service")
        values = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
        return values.get("InvocationID", "") if values.get("ActiveState") in ("active", "reloading") else ""

    def journal(self, unit: str, since: float, lines: int) -> str:
        return system.journal(unit, since, lines)

    def endpoint(self, port: int, key: str, timeout: float, health: str) -> Endpoint:
        return Endpoint(f"http://127.0.0.1:{port}/v1", key, timeout, health)

    def port_holder(self, port: int) -> Holder | None:
        return processes.listeners([port]).get(port)

    def has_foreign_container(self, slug: str) -> bool:
        found = containers.ask(f"/containers/sparkfleet-{slug}/json")
        return bool(found) and containers.LABEL not in (found["Config"].get("Labels") or {})

    def kill_container(self, container: str) -> None:
        # Not through Docker, which may be starved of memory itself.
        for pid in processes.in_container(container):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def cards(self) -> list[Card]:
        return gpus.cards()[0]

    def driver(self) -> str:
        return gpus.loaded_driver()

    def door_group(self) -> int | None:
        account = system.account(access.PROXY.user) if access.ADMITTED.parent.exists() else None
        return account[1] if account else None

    def open_requests(self, port: int) -> int:
        # By the proxy's connections to the engine, which also counts those of workers from before a reload.
        account = system.account(access.PROXY.user)
        rows = [line.split() for line in system.read("/proc/net/tcp").splitlines()[1:]]
        of_proxy = [row for row in rows if account and row[7] == str(account[0])]
        return sum(row[2].endswith(f":{port:04X}") and row[3] in _OPEN_STATES for row in of_proxy)

    def await_failed_request(self, port: int, seconds: float) -> bool:
        note, deadline = Path(access.PROXY_RUN) / f"{access.FAILURE_NOTE}{port}", time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(0.25)
            if note.exists():
                note.unlink(missing_ok=True)
                return True
        return False

    def door_note(self, kind: str, port: int) -> float:
        try:
            return os.stat(f"{access.PROXY_RUN}/{kind}{port}").st_mtime
        except FileNotFoundError:
            return 0

    def ask(self, address: str) -> LinkAnswer | None:
        try:
            with socket.create_connection((address, STATE_PORT), 3) as connection, connection.makefile("rb") as stream:
                return cast(LinkAnswer, dict(json.loads(stream.read(1 << 20))))
        except (OSError, ValueError, TypeError):
            return None


LOCAL = Linux()
