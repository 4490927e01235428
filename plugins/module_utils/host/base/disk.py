"""The host's real files, behind the Disk interface."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from pathlib import Path

from ... import disk
from . import system


class LocalDisk:
    def read(self, path: Path) -> str | None:
        try:
            return path.read_text(encoding="utf-8", errors="replace").strip()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, path: Path, text: str, mode: int = 0o600, group: int = -1) -> None:
        system.write(path, text, mode, (-1, group))

    def append(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w", encoding="utf-8") as stream:
            stream.write(text)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def names(self, folder: Path) -> list[str]:
        return sorted(os.listdir(folder)) if folder.is_dir() else []

    def free_bytes(self, folder: str) -> int:
        return disk.free_bytes(folder)

    def exclusive(self, name: str) -> AbstractContextManager[None]:
        return system.exclusive(name)
