"""Gives Ollama the pinned files under the model's names, with no download of its own, and has it load them."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
from pathlib import Path

from ...contract.errors import HostError
from ...contract.fetching import DOCKER_MANIFEST, OLLAMA_STORE
from ...contract.release import File, Release, Weights
from ...contract.words import FreeForm
from ...endpoint.client import Endpoint, Fault
from ..base import containers, system

_SOURCE = "sparkfleet-source"
_FOLDER = "ollama-stores"
# Several times the largest tokenizer.
_HEADER_BYTES = 64 << 20
# From this version on, an import copies the whole GGUF. But Ollama can then use the GGUF's own chat template, and so
# needs no import, whose purpose is to choose a template.
_NEEDS_NO_IMPORT = (0, 30)


def _files(weights: Weights) -> dict[str, str]:
    """Return each file's path in the container, with the hash by which Ollama is to know it."""
    if "path" in weights:
        return {weights["path"]: hashlib.sha256(weights["path"].encode()).hexdigest()}
    return {f"{weights['mount']}/{file['path']}": file["hash"].ljust(64, "0") for file in weights["files"]}


def _store(release: Release) -> Path:
    return Path(release["data_dir"], _FOLDER, release["slug"])


def _blob(release: Release, digest: str) -> Path:
    return _store(release) / "blobs" / f"sha256-{digest}"


def _manifest_path(release: Release) -> Path:
    return _store(release) / "manifests/registry.ollama.ai/library" / _SOURCE / "latest"


def _write_manifest(release: Release, files: list[File]) -> None:
    """Make the model of these blobs. One's path is `config`, and each other's ends in its kind, as `0.model` does."""

    def layer(file: File, kind: str) -> FreeForm:
        return {"mediaType": f"application/vnd.{kind}", "digest": f"sha256:{file['hash']}", "size": file["size"]}

    config = next(layer(file, "docker.container.image.v1+json") for file in files if file["path"] == "config")
    layers = [layer(file, f"ollama.image.{file['path'].partition('.')[2]}") for file in files if "." in file["path"]]
    manifest = {"schemaVersion": 2, "mediaType": DOCKER_MANIFEST, "config": config, "layers": layers}
    system.write(_manifest_path(release), json.dumps(manifest), 0o644)


def _link_blobs(release: Release) -> None:
    for path, digest in _files(release["weights"]).items():
        _blob(release, digest).unlink(missing_ok=True)
        _blob(release, digest).symlink_to(path)


def _gguf(release: Release) -> tuple[Path, str]:
    """Return the path on the host of the release's one GGUF, and the hash by which Ollama is to know it."""
    weights = release["weights"]
    (path, digest), *others = _files(weights).items()
    if others:
        raise HostError("Ollama cannot serve a GGUF that is split into parts. Choose one file, or engine: llamacpp.")
    if "path" in weights:
        return Path(path), digest
    folder = containers.weights_folder(release) / weights.get("subfolder", "")
    return folder / Path(path).relative_to(weights["mount"]), digest


def _write_header(release: Release) -> None:
    """Stand a sparse copy, with the header alone, in the GGUF's place.

    An import reads the header and then sets the file's time, which the read-only file would refuse.
    """
    source, digest = _gguf(release)
    with source.open("rb") as whole, _blob(release, digest).open("wb") as copy:
        copy.write(whole.read(_HEADER_BYTES))
        copy.truncate(source.stat().st_size)


def lay_out(release: Release) -> list[str]:
    """Make a fresh store that holds no weights of its own. Returns Docker's options for it."""
    store, weights = _store(release), release["weights"]
    if store.exists():
        shutil.rmtree(store)
    (store / "blobs").mkdir(parents=True)
    if weights.get("in_library"):
        _link_blobs(release)
        _write_manifest(release, weights["files"])
    else:
        _write_header(release)
    return containers.mount(store, OLLAMA_STORE, writable=True)


def _describe_gguf(release: Release) -> None:
    """Make the model of the GGUF with a manifest of our own."""
    source, digest = _gguf(release)
    text = json.dumps({"model_format": "gguf"}).encode()
    config = File(path="config", size=len(text), hash=hashlib.sha256(text).hexdigest())
    _blob(release, config["hash"]).write_bytes(text)
    _write_manifest(release, [config, File(path="0.model", size=source.stat().st_size, hash=digest)])


def _import_gguf(release: Release, endpoint: Endpoint) -> None:
    """Have Ollama make the model of the GGUF's header, and see that it did not keep a copy of that for the weights."""
    source, digest = _gguf(release)
    endpoint.text("/api/create", {"model": _SOURCE, "files": {source.name: f"sha256:{digest}"}, "stream": False})
    layers = system.load(_manifest_path(release)).get("layers", [])
    if f"sha256:{digest}" not in [layer["digest"] for layer in layers]:
        raise HostError(
            "this Ollama made its own copy of the GGUF, which lacks the weights. "
            "Set image to a released version of Ollama, or use engine: llamacpp."
        )


def _version(endpoint: Endpoint) -> tuple[int, ...]:
    found = re.search(r"(\d+)\.(\d+)", endpoint.text("/api/version"))
    return tuple(map(int, found.groups())) if found else ()


def load(release: Release, endpoint: Endpoint) -> None:
    """Give a started Ollama the model under each of its names, and have it load the weights."""
    name = release["name"]
    try:
        if not release["weights"].get("in_library"):
            if _version(endpoint) >= _NEEDS_NO_IMPORT:
                _describe_gguf(release)
            else:
                _import_gguf(release, endpoint)
            _link_blobs(release)
        for each in (name, *release["aliases"]):
            endpoint.text("/api/copy", {"source": _SOURCE, "destination": each})
        endpoint.text("/api/embed" if release["task"] == "embedding" else "/api/generate", {"model": name})
    except Fault as fault:
        raise HostError(f"Ollama did not load the model: {fault}") from fault


def sweep(data_dir: str, kept: list[str]) -> None:
    """Remove the stores of all servers but those with these slugs."""
    for store in Path(data_dir, _FOLDER).glob("*"):
        if store.name not in kept:
            shutil.rmtree(store)
