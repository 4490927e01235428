"""All that the switch and the supervisor may ask of a machine. Unit tests supply a simulated one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from ...contract.memory import Card, Holder
from ...contract.release import Release
from ...contract.status import LinkAnswer
from ...endpoint.client import Endpoint


class Stopped(BaseException):
    """systemd has asked this process to end."""


class Clock(Protocol):
    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...

    def boot_id(self) -> str: ...


class Disk(Protocol):
    def read(self, path: Path) -> str | None:
        """Return a file's text without the space around it, or None if there is no such file."""

    def write(self, path: Path, text: str, mode: int = 0o600, group: int = -1) -> None:
        """Replace a file so that a power cut leaves either the old text or the new."""

    def append(self, path: Path, text: str) -> None: ...

    def remove(self, path: Path) -> None:
        """Remove a file, if it is there."""

    def names(self, folder: Path) -> list[str]: ...

    def free_bytes(self, folder: str) -> int: ...

    def exclusive(self, name: str) -> AbstractContextManager[None]:
        """Let one process at a time in. A holder that dies lets go."""


class Systemd(Protocol):
    def start_unit(self, unit: str) -> None: ...

    def stop_unit(self, unit: str) -> None:
        """Stop a unit, and wait until it has ended."""

    def is_active(self, unit: str) -> bool: ...

    def servers_at_boot(self) -> set[str]:
        """Return the servers' units that are enabled."""

    def set_at_boot(self, units: set[str], enabled: bool) -> None: ...

    def docker_life(self) -> str:
        """Name this run of the Docker service. The name is empty while it is not running."""

    def journal(self, unit: str, since: float, lines: int) -> str: ...


class Platform(Clock, Disk, Systemd, Protocol):
    """A host, as far as it is needed to look at servers and to start and stop their units."""

    def endpoint(self, port: int, key: str, timeout: float, health: str) -> Endpoint: ...

    def port_holder(self, port: int) -> Holder | None: ...

    def has_foreign_container(self, slug: str) -> bool:
        """Say whether someone else started a container under this server's name."""

    def kill_container(self, container: str) -> None: ...

    def cards(self) -> list[Card]: ...

    def driver(self) -> str:
        """Return the version of the loaded NVIDIA driver."""

    def door_group(self) -> int | None:
        """Return the group that the proxy runs as, or None on a host with no front door."""

    def open_requests(self, port: int) -> int:
        """Count the requests that the front door has open at the engine on this port."""

    def await_failed_request(self, port: int, seconds: float) -> bool:
        """Wait so long for the front door to see this port's engine fail a request, and say whether it did."""

    def door_note(self, kind: str, port: int) -> float:
        """Return the time at which the front door last left such a note of this port's engine, or 0."""

    def ask(self, address: str) -> LinkAnswer | None:
        """Read another host's state over the link. None if it does not answer."""


class Process(Protocol):
    def poll(self) -> int | None: ...

    def wait(self) -> int: ...

    def terminate(self) -> None: ...


class Launcher(Platform, Protocol):
    """A platform that can also run engines. Short calls do without, and so compile less."""

    def is_staged(self, release: Release) -> bool:
        """Say whether the release's image and weights are on the host."""

    def make_room(self, release: Release) -> None:
        """Remove what an earlier run of this server left."""

    def obstacle(self, release: Release) -> str:
        """Say why the release cannot start now, if it cannot."""

    def launch(self, release: Release, env: dict[str, str], scratch: Path) -> Process:
        """Start the engine's container, whose id goes to the file `container` in `scratch`."""

    def load(self, release: Release, endpoint: Endpoint) -> None:
        """Have an engine that starts empty load its model."""

    def end(self, release: Release, engine: Process, grace: float) -> None: ...

    def background(self, work: Callable[[], None]) -> None:
        """Run something beside the caller, for as long as this process lasts."""

    def stoppable(self) -> AbstractContextManager[None]:
        """Have a request to stop raise Stopped within the block. After it, such a request is ignored."""

    def post(self, url: str, document: Mapping[str, str], proxy: dict[str, str]) -> str:
        """Send JSON to a webhook, and return why that failed."""

    def log(self, text: str) -> None: ...
