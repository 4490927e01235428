"""Reads request bodies within a limit on memory and time, in such a way that no key can shut out another."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...contract.access import MAX_BODY
from .wire import Connection, Refusal

# For all bodies, of what has arrived; and for one key's, of what they have announced.
BUDGET, SHARE = 8 * MAX_BODY, 6 * MAX_BODY
# A body up to this size never waits for room. The limit on connections bounds those.
FREE_OF_CHARGE = 40_000
QUEUE_SECONDS = 30
# A body gets this long, and a second more for each so many bytes that it has sent.
BODY_SECONDS, BYTES_A_SECOND = 30, 32 << 10
TOO_LARGE = f"The body is larger than the limit of {MAX_BODY >> 20} MiB."


@dataclass(eq=False)
class Upload:
    """One body on its way in."""

    client: Connection
    key: str
    # None if it comes in chunks.
    length: int | None
    data: bytearray = field(default_factory=bytearray)
    deadline: float = 0

    def _require_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise Refusal(408, "The request did not arrive in time.")

    def read(self, await_room: Callable[[int], None]) -> None:
        """Take in the body. `await_room` gets the size of each piece, and its wait is not held against the client."""
        self.deadline = time.monotonic() + BODY_SECONDS
        usual, self.client.on_silence = self.client.on_silence, self._require_time
        try:
            for piece in self.client.chunks() if self.length is None else self.client.exactly(self.length):
                if len(self.data) + len(piece) > MAX_BODY:
                    raise Refusal(413, TOO_LARGE)
                began = time.monotonic()
                await_room(len(piece))
                self.data += piece
                self.deadline += len(piece) / BYTES_A_SECOND + time.monotonic() - began
                self._require_time()
        finally:
            self.client.on_silence = usual


class Budget:
    def __init__(self, total: int = BUDGET, share: int = SHARE, free: int = FREE_OF_CHARGE) -> None:
        self.left, self.share, self.free, self.changed = total, share, free, threading.Condition()
        self.announced: Counter[str] = Counter()
        # The oldest first.
        self.uploads: list[Upload] = []

    def _await(self, has_room: Callable[[], bool]) -> None:
        if not self.changed.wait_for(has_room, QUEUE_SECONDS):
            raise Refusal(503, "Too many large requests are under way. Try again.")

    def _take(self, upload: Upload, size: int) -> None:
        with self.changed:
            # The oldest goes on in any case, or bodies that are half there could all wait for each other.
            self._await(lambda: self.left >= size or self.uploads[0] is upload)
            self.left -= size

    def _announce(self, key: str, change: int) -> None:
        with self.changed:
            self.announced[key] += change
            if change < 0:
                self.changed.notify_all()

    @contextmanager
    def body(self, upload: Upload) -> Iterator[bytearray]:
        """Read a body once its key has room. Until it is whole, one of unknown length counts there as the largest."""
        announced = MAX_BODY if upload.length is None else upload.length
        if announced <= self.free:
            upload.read(lambda _: None)
            yield upload.data
            return
        with self.changed:
            self._await(lambda: self.announced[upload.key] + announced <= self.share)
            self._announce(upload.key, announced)
            self.uploads.append(upload)
        try:
            upload.read(lambda size: self._take(upload, size))
            self._announce(upload.key, len(upload.data) - announced)
            announced = len(upload.data)
            yield upload.data
        finally:
            with self.changed:
                self.uploads.remove(upload)
                self.left += len(upload.data)
                self._announce(upload.key, -announced)
                self.changed.notify_all()
