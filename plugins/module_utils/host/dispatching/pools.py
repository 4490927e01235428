"""The way from the dispatcher to the hosts: HAProxy's pools, which balance, check health and speak TLS."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ...contract.words import FreeForm
from ..access import proxy
from . import wire
from .wire import Connection, Head

_ASKING_SECONDS = 3


class Reply(NamedTuple):
    """A reply whose body is still to be read."""

    head: Head
    connection: Connection

    @property
    def replica(self) -> str:
        """The host that sent it. It is empty if HAProxy made it."""
        return self.head.headers.get("x-sparkfleet-replica", "")


class Pools:
    def __init__(self, socket: str, folder: Path) -> None:
        self.socket, self.folder = socket, folder

    def send(self, head: bytes, body: Sequence[bytes | memoryview], on_silence: Callable[[], None]) -> Reply:
        """Send a request, and wait for its reply to begin. Raises OSError if none does."""
        connection = Connection.to(self.socket, on_silence)
        try:
            with suppress(BrokenPipeError, ConnectionResetError):  # a refusal can come before the body is read
                pieces = [head, *body]
                # One write spares HAProxy a second wake-up, but is not worth a copy of a large body.
                for piece in [b"".join(pieces)] if sum(map(len, body)) < wire.PIECE else pieces:
                    connection.link.sendall(piece)
            while (reply := connection.read_head()).status < 200:
                pass
            return Reply(reply, connection)
        except BaseException:
            connection.close()
            raise

    def ask(self, host: str, path: str, headers: Mapping[str, str]) -> FreeForm:
        """Get a document from a host's front door. It is empty if the door does not answer, or has none."""
        deadline = time.monotonic() + _ASKING_SECONDS

        def require_time() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        head = wire.head(f"GET {path} HTTP/1.1", [], {"host": "door", "x-sparkfleet-host": host, **headers})
        try:
            reply = self.send(head, [], require_time)
            with closing(reply.connection):
                body = b"".join(reply.connection.reply_body(reply.head))
            return json.loads(body) if reply.head.status == 200 else {}
        except (OSError, ValueError):
            return {}

    def replicas(self) -> dict[str, dict[str, bool]]:
        """Return, for each name, its hosts and whether each takes requests."""
        by_pool: dict[str, dict[str, bool]] = {}
        for row in proxy.statistics(4, Path(self.socket).parent):
            by_pool.setdefault(row["pxname"], {})[row["svname"]] = row["status"].startswith("UP")
        pairs = map(str.split, (self.folder / "routes.map").read_text("utf-8").splitlines())
        return {name: by_pool.get(pool, {}) for name, pool in pairs}
