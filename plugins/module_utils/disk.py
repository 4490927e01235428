"""Free space. Hosts and the controller both use it."""

from __future__ import annotations

import os
from pathlib import Path

from .contract.errors import HostError
from .contract.units import GIB, size

SPARE = 2 * GIB


def nearest_existing(path: str | Path) -> Path:
    return next(folder for folder in (Path(path), *Path(path).parents) if folder.exists())


def free_bytes(path: str | Path) -> int:
    usage = os.statvfs(nearest_existing(path))
    return usage.f_bavail * usage.f_frsize


def require_space(path: str | Path, needed: int, purpose: str) -> None:
    """Refuse a download that would leave the disk too full for the system to work."""
    free = free_bytes(path)
    if needed and needed + SPARE > free:
        raise HostError(
            f"{purpose} needs {size(needed)} in {path}, with {size(SPARE)} to spare, and {size(free)} is free. "
            "Make room: `sparkfleet prune` removes old images and weights."
        )
