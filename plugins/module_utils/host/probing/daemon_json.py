"""Merges settings into Docker's daemon.json. On the host, because the user's file can hold a proxy's password."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path

from ...contract.errors import HostError
from ...contract.facts import DaemonJson
from ...contract.services import merge_settings
from ...contract.words import FreeForm
from ..base import system

PATH = Path("/etc/docker/daemon.json")


def _current() -> FreeForm:
    advice = "Correct it; sparkfleet has left it as it is."
    try:
        current = json.loads(PATH.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise HostError(f"{PATH} cannot be read ({error.strerror}). {advice}") from None
    except ValueError as error:
        raise HostError(f"{PATH} is not valid JSON ({error}). {advice}") from None
    if not isinstance(current, dict):
        raise HostError(f"{PATH} must hold a JSON object. {advice}")
    return current


def compare(wanted: FreeForm) -> DaemonJson:
    """Say which of the wanted keys the file lacks, or what keeps it from being read."""
    try:
        current = _current()
    except HostError as error:
        return DaemonJson(lacks=list(wanted), error=str(error))
    merged = merge_settings(current, wanted)
    return DaemonJson(lacks=[key for key in wanted if merged[key] != current.get(key)], error="")


def _validate(text: str) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as trial:
        trial.write(text)
        trial.flush()
        status, output = system.attempt("dockerd", "--validate", "--config-file", trial.name)
    if status:
        raise HostError(f"Docker refuses {PATH} with sparkfleet's settings added, so it is unchanged: {output}")


def apply(wanted: FreeForm) -> bool:
    """Merge the settings into the file, if Docker accepts the result, and tell whether that changed it."""
    current = _current()
    merged = merge_settings(current, wanted)
    if merged == current:
        return False
    text, mode = json.dumps(merged, indent=2) + "\n", 0o644
    _validate(text)
    if PATH.exists():
        mode = PATH.stat().st_mode & 0o777
        shutil.copy2(PATH, PATH.with_suffix(".json.before-sparkfleet"))
    system.write(PATH.resolve(), text, mode)
    return True
