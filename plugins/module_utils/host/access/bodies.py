"""Reads large request bodies within a limit on memory, in such a way that no key can shut out another."""

from __future__ import annotations

import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedReader

from ...contract.access import MAX_BODY

# For all bodies, of what has arrived; and for one key's, of what they have announced.
BUDGET, SHARE = 8 * MAX_BODY, 6 * MAX_BODY
QUEUE_SECONDS = 30
# A body gets this long, and a second more for each so many bytes that it has sent.
BODY_SECONDS, BYTES_A_SECOND = 30, 32 << 10
TOO_LARGE = f"The body is larger than the limit of {MAX_BODY >> 20} MiB."
_PIECE = 1 << 18
_ERRORS = {400: "invalid_body", 408: "request_timeout", 413: "request_too_large", 503: "unavailable"}


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        body = json.dumps({"error": {"message": message, "type": kind, "param": None, "code": _ERRORS[status]}})
        head = (
            f"HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
        )
        self.reply = f"{head}\r\n\r\n{body}".encode()


@dataclass(eq=False)
class Upload:
    """One body on its way in."""

    client: socket.socket
    stream: BufferedReader
    key: bytes
    # None if it comes in chunks.
    length: int | None
    data: bytearray = field(default_factory=bytearray)


def _pieces(upload: Upload) -> Iterator[bytes]:
    """Yield a body as it arrives."""

    def exactly(count: int) -> Iterator[bytes]:
        while count:
            if not (piece := upload.stream.read1(min(count, _PIECE))):
                raise ConnectionAbortedError
            count -= len(piece)
            yield piece

    if upload.length is not None:
        yield from exactly(upload.length)
        return
    while size := int(upload.stream.readline(), 16):
        if len(upload.data) + size > MAX_BODY:
            raise Refusal(413, TOO_LARGE)
        yield from exactly(size)
        upload.stream.readline()
    while upload.stream.readline().strip():
        pass


class Budget:
    def __init__(self, total: int = BUDGET, share: int = SHARE) -> None:
        self.left, self.share, self.changed = total, share, threading.Condition()
        self.announced: Counter[bytes] = Counter()
        # The oldest first.
        self.uploads: list[Upload] = []

    def _await(self, has_room: Callable[[], bool]) -> None:
        if not self.changed.wait_for(has_room, QUEUE_SECONDS):
            raise Refusal(503, "Too many large requests are under way. Try again.")

    def _add(self, upload: Upload, piece: bytes) -> None:
        with self.changed:
            # The oldest goes on in any case, or bodies that are half there could all wait for each other.
            self._await(lambda: self.left >= len(piece) or self.uploads[0] is upload)
            self.left -= len(piece)
        upload.data += piece

    def _read(self, upload: Upload) -> None:
        allowed: float = BODY_SECONDS
        upload.client.settimeout(allowed)
        began = time.monotonic()
        try:
            for piece in _pieces(upload):
                allowed += len(piece) / BYTES_A_SECOND - (time.monotonic() - began)
                if allowed <= 0:
                    raise TimeoutError
                self._add(upload, piece)
                upload.client.settimeout(allowed)
                began = time.monotonic()
        except TimeoutError:
            raise Refusal(408, "The request did not arrive in time.") from None
        finally:
            upload.client.settimeout(None)

    def _announce(self, key: bytes, change: int) -> None:
        with self.changed:
            self.announced[key] += change
            self.changed.notify_all()

    @contextmanager
    def body(self, upload: Upload) -> Iterator[bytearray]:
        """Read a body once its key has room. Until it is whole, one of unknown length counts there as the largest."""
        announced = MAX_BODY if upload.length is None else upload.length
        with self.changed:
            self._await(lambda: self.announced[upload.key] + announced <= self.share)
            self._announce(upload.key, announced)
            self.uploads.append(upload)
        try:
            self._read(upload)
            self._announce(upload.key, len(upload.data) - announced)
            announced = len(upload.data)
            yield upload.data
        finally:
            with self.changed:
                self.uploads.remove(upload)
                self.left += len(upload.data)
                self._announce(upload.key, -announced)
            upload.data.clear()
