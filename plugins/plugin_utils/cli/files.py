"""Writes to users' own files."""

import os
from pathlib import Path

from ...module_utils import atomic
from ..findings import BadInput


def _mode(path: Path) -> int:
    if path.exists():
        return path.stat().st_mode & 0o777
    os.umask(mask := os.umask(0o077))  # it can only be read by setting it
    return 0o644 & ~mask


def replace(path: Path, text: str, encoding: str = "utf-8", newline: str = "\n") -> None:
    """Replace a file in one step, through any link, and with the permissions that it had."""
    try:
        target = path.resolve()
        atomic.replace(target, text.replace("\n", newline).encode(encoding), _mode(target))
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}.") from None
