"""Weights as an engine wants them: a folder of links to blobs. Inspections and servers need no more of fetching."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypedDict, cast

from ...contract.release import Release, Weights, all_weights, host_paths
from ..base import system

MARKER = ".complete.json"


class Marker(TypedDict, total=False):
    """Marks a folder of weights as whole. It is empty if the folder is not."""

    format: int
    # Each file's size and time.
    files: dict[str, list[int] | None]


def _fingerprint(path: Path) -> list[int] | None:
    try:
        return [path.stat().st_size, path.stat().st_mtime_ns]
    except OSError:  # it is then fetched again
        return None


def intact(folder: Path) -> bool:
    """Tell whether laid-out weights are unchanged. By size and time alone, so that an idle run hashes nothing."""
    files = cast(Marker, system.load(folder / MARKER)).get("files", {})
    return bool(files) and all(_fingerprint(folder / name) == mark for name, mark in files.items())


def folder_of(data_dir: str, weights: Weights) -> Path:
    return Path(data_dir, "weights", weights["id"])


def lacking(release: Release) -> list[Weights]:
    """List a release's pinned weights that are not laid out, or have changed since."""
    pinned = [each for each in all_weights(release) if "id" in each]
    return [each for each in pinned if not intact(folder_of(release["data_dir"], each))]


def present(release: Release) -> bool:
    """Tell whether the host has every file that a release needs."""
    return not lacking(release) and all(Path(path).exists() for path in host_paths(release))


def lay_out(data_dir: str, weights: Weights) -> None:
    """Link each file to its blob, and mark the folder as whole."""
    store, folder, marks = Path(data_dir, "blobs"), folder_of(data_dir, weights), {}
    for file in weights["files"]:
        path = folder / "snapshots" / weights["commit"] / file["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        if not (path.exists() and path.samefile(store / file["hash"])):
            path.unlink(missing_ok=True)
            os.link(store / file["hash"], path)
        marks[str(path.relative_to(folder))] = _fingerprint(path)
    # An offline engine that is given the model's id finds the commit here.
    system.write(folder / "refs/main", weights["commit"], 0o644)
    system.save(folder / MARKER, Marker(format=1, files=marks))


def relink(data_dir: str, weights: Weights) -> None:
    """Lay out again weights that this host serves. A damaged blob that was replaced was its server's file too."""
    if folder_of(data_dir, weights).exists():
        lay_out(data_dir, weights)
