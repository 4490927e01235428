"""Bounds the work of one import, since a few lines can describe an endless loop or a huge value."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..findings import BadInput
from ..reading import MAX_BYTES, MAX_DEPTH

# A step is about one word read or expanded.
FREE_STEPS = 200_000
STEPS_PER_CHARACTER = 2
MAX_TEXT = 16 * MAX_BYTES
MAX_ITEMS = 10_000
MAX_SERVERS = 500


class OverLimit(BadInput):
    """Ends the whole import, where other bad input only leaves out one line or service."""


class Budget:
    def __init__(self, size: int = 0) -> None:
        self.steps, self.text, self.depth = FREE_STEPS, MAX_TEXT, 0
        # What loops and functions may take of the steps, so that a long file does not let an endless loop run long.
        self.repeated_steps, self.is_repeating = FREE_STEPS, False
        self.allow(size)

    def allow(self, size: int) -> None:
        """Adds the steps for a file of this many characters."""
        self.steps += STEPS_PER_CHARACTER * size

    def step(self, count: int = 1) -> None:
        self.steps -= count
        if self.is_repeating:
            self.repeated_steps -= count
        if self.steps < 0 or self.repeated_steps < 0:
            raise OverLimit("following it goes beyond the limit of steps. Paste only the part that starts the server.")

    @contextmanager
    def repeating(self) -> Iterator[None]:
        before, self.is_repeating = self.is_repeating, True
        try:
            yield
        finally:
            self.is_repeating = before

    def made(self, text: str) -> str:
        """Counts text that an expansion has made, and gives it back."""
        self.reserve(len(text))
        return text

    def reserve(self, size: int) -> None:
        """Counts text that an expansion is about to make."""
        self.text -= size
        if self.text < 0:
            raise OverLimit(f"its variables grow beyond the limit of {MAX_TEXT >> 20} MiB.")

    def check_depth(self, more: int) -> None:
        if self.depth + more > MAX_DEPTH:
            raise OverLimit(f"it nests deeper than {MAX_DEPTH} levels.")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.check_depth(1)
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1


def check_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise OverLimit(f"a command, array or list in it goes beyond the limit of {MAX_ITEMS:,} items.")
