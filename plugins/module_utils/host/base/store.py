"""Keeps a host's JSON records readable through a full disk and a damaged file.

A record that the disk refuses can wait under /run, which is memory, and a record that matters has a spare copy.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...contract import paths
from ...contract.errors import HostError
from ...contract.words import FreeForm

if TYPE_CHECKING:
    from .platform import Disk

FORMAT = 1


def parse(text: str | None, path: Path) -> FreeForm | None:
    """Parse a record. None if it is missing or damaged; a later format is refused, so that it is never overwritten."""
    try:
        document = json.loads(text or "")
    except ValueError:
        return None
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        return None
    if document["format"] != FORMAT:
        raise HostError(f"{path} has format {document['format']}, and this sparkfleet reads {FORMAT}. Upgrade it.")
    return document


def _flat(name: str) -> str:
    return name.replace("/", "+")


def _waiting(name: str) -> Path:
    return paths.RUN / f"unsaved/{_flat(name)}"


def _spare(name: str) -> Path:
    return paths.STATE / f"spares/{_flat(name)}"


class Store:
    """A record's name is its path below the state folder."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk

    def _read(self, path: Path) -> FreeForm | None:
        return parse(self.disk.read(path), path)

    def load(self, name: str) -> FreeForm | None:
        """Read a record, or its spare if it is damaged. None if there is none that can be read."""
        if waiting := self._read(_waiting(name)):
            return waiting
        text = self.disk.read(path := paths.STATE / name)
        if text is None:
            return None
        return parse(text, path) or self._read(_spare(name))

    def is_damaged(self, name: str) -> bool:
        text = self.disk.read(path := paths.STATE / name)
        return text is not None and not parse(text, path)

    def save(self, name: str, document: Mapping[str, object], may_wait: bool = False, spare: bool = False) -> None:
        """Write a record. One that `may_wait` is kept in memory if the disk refuses it, until `flush` succeeds."""
        text = json.dumps({**document, "format": FORMAT}) + "\n"
        try:
            self.disk.write(paths.STATE / name, text)
        except OSError:
            if not may_wait:
                raise
            self.disk.write(_waiting(name), text)
            return
        self.disk.remove(_waiting(name))
        if spare:
            self._copy_to_spare(name, text)

    def _copy_to_spare(self, name: str, text: str) -> None:
        try:
            self.disk.write(_spare(name), text)
        except OSError:
            # None is better than an old one, and the caretaker makes one that is missing.
            with suppress(OSError):
                self.disk.remove(_spare(name))

    def ensure_spare(self, name: str) -> None:
        text = self.disk.read(path := paths.STATE / name)
        if text and text != self.disk.read(_spare(name)) and parse(text, path):
            self._copy_to_spare(name, text + "\n")

    def remove(self, name: str) -> None:
        for path in (paths.STATE / name, _spare(name), _waiting(name)):
            self.disk.remove(path)

    def set_aside(self, name: str) -> Path:
        """Move a damaged record to where someone can look at it, and return that place."""
        place = paths.STATE / f"damaged/{_flat(name)}"
        self.disk.write(place, self.disk.read(paths.STATE / name) or "")
        return place

    def waiting(self) -> list[str]:
        """List the records that the disk has refused."""
        return [name.replace("+", "/") for name in self.disk.names(paths.RUN / "unsaved") if name.endswith(".json")]

    def flush(self) -> None:
        """Move to the disk what it has refused, as far as it takes it now."""
        for name in self.waiting():
            if document := self._read(_waiting(name)):
                self.save(name, document, may_wait=True)
