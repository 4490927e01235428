"""Says how two releases differ, for a plan and for the history. No secret is among what it shows."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import NamedTuple

from .release import Release, all_weights

# The keys of a release whose values are too long to show, or secret.
_UNSHOWN = {
    "files": "the chat template",
    "secret_version": "the environment or key",
    "docker_options": "the container's options",
    "mounts": "the mounts",
    "names": "the names or port",
}
_LONGEST_VALUE = 60


class Change(NamedTuple):
    part: str
    # Both are empty where the values cannot be shown.
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.part}: {self.old} -> {self.new}" if self.old else f"{self.part}: changed"


def _flags(argv: list[str]) -> dict[str, str]:
    """Give each flag's value. What stands before the first flag names the model."""
    found: dict[str, list[str]] = {}
    values = found["the model"] = []
    for word in argv:
        if word.startswith("--"):
            flag, _, attached = word.partition("=")
            values = found.setdefault(flag, [])
            values += [attached] if attached else []
        else:
            values.append(word)
    return {flag: shlex.join(words) or "set" for flag, words in found.items()}


def _values(release: Release) -> dict[str, str]:
    weights = [each.get("path") or f"{each['repository']}@{each['commit'][:12]}" for each in all_weights(release)]
    return {
        "the image": release["image"]["digest"][:19],
        **_flags(release["argv"]),
        "the weights": ", ".join(weights) or "none",
        "the GPUs": ", ".join(release["devices"]) or "none",
        **{f"env {name}": shlex.quote(value) for name, value in release["env"].items()},
    }


def _short(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE else f"{value[: _LONGEST_VALUE - 3]}..."


def between(old: Release, new: Release) -> list[Change]:
    before, after = _values(old), _values(new)
    found = [
        Change(part, _short(before.get(part, "unset")), _short(after.get(part, "unset")))
        for part in before | after
        if before.get(part) != after.get(part)
    ]
    found += [Change(part, "", "") for key, part in _UNSHOWN.items() if old.get(key) != new.get(key)]
    # These follow from the flags, so they are named only if nothing else is.
    rest = {"members": "the nodes", "weights": "the weights' files", "companions": "the draft model or projector"}
    return found or [Change(part, "", "") for key, part in rest.items() if old.get(key) != new.get(key)]


def of_sets(old: Mapping[str, Release], new: Mapping[str, Release]) -> list[str]:
    """List what changes between two sets of releases, which are given by model."""
    lines = [f"{name}: removed" for name in old if name not in new]
    for name, release in new.items():
        lines += [f"{name}: {each}" for each in between(old[name], release)] if name in old else [f"{name}: added"]
    return lines
