"""Replaces a file in one step. Hosts and the controller both use it."""

from __future__ import annotations

import os
import threading
from pathlib import Path

KEEP_OWNER = (-1, -1)


def replace(
    path: Path, content: str | bytes, mode: int = 0o600, owner: tuple[int, int] = KEEP_OWNER, durable: bool = True
) -> None:
    """Write a file so that a reader sees either the old content or the new, making its folder if need be.

    If it is `durable`, the same holds after a power cut. That costs two waits for the disk.
    """
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as stream:
            if owner != KEEP_OWNER:
                os.fchown(stream.fileno(), *owner)
            os.fchmod(stream.fileno(), mode)
            stream.write(data)
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
