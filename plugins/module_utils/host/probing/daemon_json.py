"""Merges settings into Docker's daemon.json. On the host, because the user's file can hold a proxy's password."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ..base import system

PATH = Path("/etc/docker/daemon.json")


def merge(current: Any, wanted: Any) -> Any:
    if isinstance(current, dict) and isinstance(wanted, dict):
        return {**current, **{key: merge(current.get(key), value) for key, value in wanted.items()}}
    if isinstance(current, list) and isinstance(wanted, list):
        return current + [item for item in wanted if item not in current]
    return wanted


def _current() -> Doc:
    try:
        current = json.loads(system.read(PATH).removeprefix("\ufeff") or "{}")
    except ValueError as error:
        raise HostError(f"{PATH} is not valid JSON ({error}). Correct it; sparkfleet has left it as it is.") from None
    if not isinstance(current, dict):
        raise HostError(f"{PATH} must hold a JSON object. Correct it; sparkfleet has left it as it is.")
    return current


def compare(wanted: Doc) -> Doc:
    """Which of the wanted keys the file lacks, or the `error` that keeps it from being read."""
    try:
        current = _current()
    except HostError as error:
        return {"lacks": list(wanted), "error": str(error)}
    return {"lacks": [key for key in wanted if merge(current.get(key), wanted[key]) != current.get(key)], "error": ""}


def apply(wanted: Doc) -> bool:
    current = _current()
    merged = merge(current, wanted)
    if merged == current:
        return False
    text = json.dumps(merged, indent=2) + "\n"
    with tempfile.NamedTemporaryFile("w", suffix=".json") as trial:
        trial.write(text)
        trial.flush()
        status, output = system.attempt("dockerd", "--validate", "--config-file", trial.name)
    if status:
        raise HostError(f"Docker refuses {PATH} with sparkfleet's settings added, so it is unchanged: {output}")
    mode = PATH.stat().st_mode & 0o777 if PATH.exists() else 0o644
    if PATH.exists():
        shutil.copy2(PATH, PATH.with_suffix(".json.before-sparkfleet"))
    system.write(PATH.resolve(), text, mode)
    return True
