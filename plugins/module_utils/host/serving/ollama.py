"""Gives Ollama the pinned files under the model's names, with no download of its own, and has it load them."""

import hashlib
import json
import shutil
from pathlib import Path

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...endpoint.client import Endpoint, Fault
from ..base import containers

STORE = "/ollama"
MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
_SOURCE = "sparkfleet-source"
_FOLDER = "ollama-stores"
# Several times the largest tokenizer.
_HEADER_BYTES = 64 << 20


def _files(weights: Doc) -> dict[str, str]:
    """Each file's path in the container, with the hash by which Ollama is to know it."""
    if "path" in weights:
        return {weights["path"]: hashlib.sha256(weights["path"].encode()).hexdigest()}
    return {f"{weights['mount']}/{file['path']}": file["hash"].ljust(64, "0") for file in weights["files"]}


def _manifest(files: list[Doc]) -> Doc:
    def layer(file: Doc, kind: str) -> Doc:
        return {"mediaType": f"application/vnd.{kind}", "digest": f"sha256:{file['hash']}", "size": file["size"]}

    config = next(layer(file, "docker.container.image.v1+json") for file in files if file["path"] == "config")
    layers = [layer(file, f"ollama.image.{file['path'].partition('.')[2]}") for file in files if "." in file["path"]]
    return {"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": layers}


def _store(release: Doc) -> Path:
    return Path(release["data_dir"], _FOLDER, release["slug"])


def _link_blobs(release: Doc) -> None:
    for path, digest in _files(release["weights"]).items():
        (blob := _store(release) / "blobs" / f"sha256-{digest}").unlink(missing_ok=True)
        blob.symlink_to(path)


def _write_headers(release: Doc) -> None:
    """To make a model of a GGUF, Ollama reads its header and then sets its time, which a read-only file refuses. So
    until that is done it gets a sparse copy with the header alone."""
    weights = release["weights"]
    folder = containers.weights_folder(release) / weights.get("subfolder", "")
    for path, digest in _files(weights).items():
        source = Path(path) if "path" in weights else folder / Path(path).relative_to(weights["mount"])
        with source.open("rb") as whole, (_store(release) / "blobs" / f"sha256-{digest}").open("wb") as copy:
            copy.write(whole.read(_HEADER_BYTES))
            copy.truncate(source.stat().st_size)


def lay_out(release: Doc) -> list[str]:
    """A fresh store that holds no weights of its own. Returns Docker's options for it."""
    store, weights = _store(release), release["weights"]
    shutil.rmtree(store, ignore_errors=True)
    (store / "blobs").mkdir(parents=True)
    if weights.get("in_library"):
        _link_blobs(release)
        (folder := store / "manifests/registry.ollama.ai/library" / _SOURCE).mkdir(parents=True)
        (folder / "latest").write_text(json.dumps(_manifest(weights["files"])))
    else:
        _write_headers(release)
    return containers.mount(store, STORE, writable=True)


def load(release: Doc, endpoint: Endpoint) -> None:
    name = release["name"]
    try:
        if not release["weights"].get("in_library"):
            files = {Path(path).name: f"sha256:{digest}" for path, digest in _files(release["weights"]).items()}
            endpoint.text("/api/create", {"model": _SOURCE, "files": files, "stream": False})
            _link_blobs(release)
        for each in (name, *release["aliases"]):
            endpoint.text("/api/copy", {"source": _SOURCE, "destination": each})
        endpoint.text("/api/embed" if release["task"] == "embedding" else "/api/generate", {"model": name})
    except Fault as fault:
        raise HostError(f"Ollama did not load the model: {fault}") from fault


def sweep(data_dir: str, kept: list[str]) -> None:
    for store in Path(data_dir, _FOLDER).glob("*"):
        if store.name not in kept:
            shutil.rmtree(store)
