"""Fetches a model's files, and lays them out as the engine wants them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypedDict, cast

from ...contract.errors import HostError
from ...contract.fetching import FetchRequest
from ...contract.jobs import JobResult
from ...contract.release import Release, Weights, all_weights, host_paths
from ...contract.words import Say
from ...download import blobs, model
from ...download.sources import Reporter
from ..base import system

MARKER = ".complete.json"


class Marker(TypedDict, total=False):
    """Marks a folder of weights as whole. It is empty if the folder is not."""

    format: int
    # Each file's size and time.
    files: dict[str, list[int] | None]


def intact(folder: Path) -> bool:
    """Tell whether laid-out weights are unchanged. By size and time alone, so that an idle run hashes nothing."""
    files = cast(Marker, system.load(folder / MARKER)).get("files", {})
    return bool(files) and all(blobs.fingerprint(folder / name) == mark for name, mark in files.items())


def _folder(data_dir: str, weights: Weights) -> Path:
    return Path(data_dir, "weights", weights["id"])


def _downloads(release: Release) -> list[Weights]:
    return [each for each in all_weights(release) if "id" in each]


def present(release: Release) -> bool:
    """Tell whether the host has every file that a release needs."""
    stored = [_folder(release["data_dir"], each) for each in _downloads(release)]
    return all(map(intact, stored)) and all(Path(path).exists() for path in host_paths(release))


def _lay_out(data_dir: str, weights: Weights) -> None:
    store, folder, marks = Path(data_dir, "blobs"), _folder(data_dir, weights), {}
    for file in weights["files"]:
        path = folder / "snapshots" / weights["commit"] / file["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        if not (path.exists() and path.samefile(store / file["hash"])):
            path.unlink(missing_ok=True)
            os.link(store / file["hash"], path)
        marks[str(path.relative_to(folder))] = blobs.fingerprint(path)
    # An offline engine that is given the model's id finds the commit here.
    system.write(folder / "refs/main", weights["commit"], 0o644)
    system.save(folder / MARKER, Marker(format=1, files=marks))


def relink(data_dir: str, weights: Weights) -> None:
    """Lay out again weights that this host serves. A damaged blob that was replaced was its server's file too."""
    if _folder(data_dir, weights).exists():
        _lay_out(data_dir, weights)


def fetch(request: FetchRequest, say: Say) -> JobResult:
    """Bring every release's weights to the host."""
    os.environ.update(request["proxy"])
    reporter = Reporter(say)
    missing = [release for release in request["releases"] if not present(release)]
    for release in missing:
        data_dir = release["data_dir"]
        for path in host_paths(release):
            if not Path(path).exists():
                raise HostError(f"{release['name']}: {path} is not on the host")
        for weights in _downloads(release):
            if not intact(_folder(data_dir, weights)):
                model.copy(weights, Path(data_dir, "blobs"), request, reporter)
                _lay_out(data_dir, weights)
    return JobResult(changed=bool(missing), warnings=reporter.warnings)
