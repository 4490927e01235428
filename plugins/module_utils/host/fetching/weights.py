"""Fetches a model's files at a pinned commit, and lays them out as the engine wants them."""

from __future__ import annotations

import glob
import os
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.release import all_weights, host_paths
from ...contract.words import Say
from ..base import containers, system
from . import blobs

USER_CACHES = ("/home/*/.cache/huggingface/hub", "/root/.cache/huggingface/hub")
MARKER = ".complete.json"


def intact(folder: Path) -> bool:
    """By size and time alone, so that a run with nothing to do hashes nothing."""
    files = system.load(folder / MARKER).get("files")
    return bool(files) and all(blobs.fingerprint(folder / name) == mark for name, mark in (files or {}).items())


def _downloads(release: Doc) -> list[Doc]:
    return [each for each in all_weights(release) if "id" in each]


def present(release: Doc) -> bool:
    stored = [containers.weights_folder(release, each) for each in _downloads(release)]
    return all(map(intact, stored)) and all(Path(path).exists() for path in host_paths(release))


def _hub(weights: Doc, endpoint: str, token: str) -> blobs.Source:
    def open_file(file: Doc, headers: dict[str, str], timeout: float) -> Any:
        url = f"{endpoint}/{weights['repository']}/resolve/{weights['commit']}/{quote(file['path'])}"
        request = urllib.request.Request(url, headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}))
        return urllib.request.build_opener(blobs.TokenStaysHome).open(request, timeout=timeout)

    advice = f"Accept the licence of {weights['repository']} there, and set HF_TOKEN or sparkfleet_hf_token"
    return blobs.Source(endpoint, open_file, advice)


def _library(weights: Doc, registry: str) -> blobs.Source:
    def open_file(file: Doc, headers: dict[str, str], timeout: float) -> Any:
        url = f"{registry}/v2/{weights['repository']}/blobs/sha256:{file['hash']}"
        return urllib.request.build_opener().open(urllib.request.Request(url, headers=headers), timeout=timeout)

    return blobs.Source(registry, open_file, "Only public models can be fetched from Ollama's library")


def download(weights: Doc, folder: Path, request: Doc, say: Say) -> bool:
    repository = "models--" + weights["repository"].replace("/", "--")
    caches = [found for pattern in USER_CACHES for found in glob.glob(pattern)] + request["caches"]

    def copies(file: Doc) -> list[Path]:
        places = (f"blobs/{file['hash']}", f"snapshots/{weights['commit']}/{file['path']}")
        return [Path(cache, repository, place) for cache in caches for place in places] + blobs.bundled(request, file)

    hub = _hub(weights, request["endpoint"], request.get("secrets", {}).get("token", ""))
    upstream = _library(weights, request["library"]) if weights.get("in_library") else hub
    sources = [*blobs.nearest_peer(request.get("peers", [])), upstream]
    return blobs.Fetch(folder, weights["repository"], sources, copies, request["stall_seconds"], say).run(
        weights["files"]
    )


def _lay_out(release: Doc, weights: Doc) -> None:
    store, folder, marks = Path(release["data_dir"], "blobs"), containers.weights_folder(release, weights), {}
    for file in weights["files"]:
        path = folder / "snapshots" / weights["commit"] / file["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        if not (path.exists() and path.samefile(store / file["hash"])):
            path.unlink(missing_ok=True)
            os.link(store / file["hash"], path)
        marks[str(path.relative_to(folder))] = blobs.fingerprint(path)
    # An offline engine that is given the model's id finds the commit here.
    system.write(folder / "refs/main", weights["commit"], 0o644)
    system.save(folder / MARKER, {"format": 1, "files": marks})


def relink(release: Doc) -> None:
    """A damaged blob was also the file of this host's own server."""
    for weights in _downloads(release):
        if containers.weights_folder(release, weights).exists():
            _lay_out(release, weights)


def fetch(request: Doc, say: Say) -> Doc:
    os.environ.update(request["proxy"])
    missing = [release for release in request["releases"] if not present(release)]
    for release in missing:
        for path in host_paths(release):
            if not Path(path).exists():
                raise HostError(f"{release['name']}: {path} is not on the host")
        for weights in _downloads(release):
            if not intact(containers.weights_folder(release, weights)):
                download(weights, Path(release["data_dir"], "blobs"), request, say)
                _lay_out(release, weights)
    return {"changed": bool(missing)}
