"""Copies a model's files, at a pinned commit, from the hub or from Ollama's library into a folder of blobs."""

from __future__ import annotations

import glob
import http.client
import urllib.request
from pathlib import Path
from urllib.parse import quote

from ..contract.fetching import Download
from ..contract.release import File, Weights
from . import blobs, registry
from .sources import Reporter, Source, TokenStaysHome, nearest_peer

USER_CACHES = ("/home/*/.cache/huggingface/hub", "/root/.cache/huggingface/hub")


def _hub(weights: Weights, endpoint: str, token: str) -> Source:
    def open_file(file: File, headers: dict[str, str], timeout: float) -> http.client.HTTPResponse:
        url = f"{endpoint}/{weights['repository']}/resolve/{weights['commit']}/{quote(file['path'])}"
        request = urllib.request.Request(url, headers=headers)
        if token:
            request.add_header("Authorization", f"Bearer {token}")
        return urllib.request.build_opener(TokenStaysHome).open(request, timeout=timeout)

    advice = f"Accept the licence of {weights['repository']} there, and set HF_TOKEN or sparkfleet_hf_token"
    return Source(endpoint, open_file, advice)


def _upstream(weights: Weights, request: Download) -> Source:
    if weights.get("in_library"):
        library = registry.Repository(request["library"], weights["repository"])
        return library.source(request["library"], "Only public models can be fetched from Ollama's library")
    return _hub(weights, request["endpoint"], request.get("secrets", {}).get("token", ""))


def copy(weights: Weights, folder: Path, request: Download, reporter: Reporter) -> bool:
    """Store a model's files, and tell whether any had to be downloaded."""
    repository = "models--" + weights["repository"].replace("/", "--")
    theirs = [found for pattern in USER_CACHES for found in glob.glob(pattern)] + request["caches"]

    def copies(file: File) -> list[Path]:
        places = (f"blobs/{file['hash']}", f"snapshots/{weights['commit']}/{file['path']}")
        return [Path(each, repository, place) for each in theirs for place in places]

    peers, unanswered = nearest_peer(request.get("peers", []))
    fetch = blobs.Fetch(
        folder,
        weights["repository"],
        [*peers, _upstream(weights, request)],
        request["stall_seconds"],
        reporter,
        copies=copies,
        bundle=request.get("bundle"),
        passed_over=unanswered,
    )
    return fetch.run(weights["files"])
