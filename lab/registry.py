"""Writes images straight into the storage of the lab's registry, which spares compressing gigabytes."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from .common import CACHE

STORAGE = CACHE / "registry"
_V2 = STORAGE / "docker/registry/v2"
_TYPE = "application/vnd.oci.image"


def _blob(digest: str) -> Path:
    path = _V2 / "blobs/sha256" / digest[:2] / digest / "data"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _link(repository: str, place: str, digest: str) -> None:
    path = _V2 / "repositories" / repository / place / "link"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"sha256:{digest}")


def _put(repository: str, kind: str, document: dict[str, Any], tag: str = "") -> dict[str, Any]:
    media_type = f"{_TYPE}.{kind}.v1+json"
    if kind != "config":
        document = {"schemaVersion": 2, "mediaType": media_type, **document}
    data = json.dumps(document).encode()
    digest = hashlib.sha256(data).hexdigest()
    _blob(digest).write_bytes(data)
    _link(repository, f"{'_layers' if kind == 'config' else '_manifests/revisions'}/sha256/{digest}", digest)
    if tag:
        _link(repository, f"_manifests/tags/{tag}/current", digest)
    return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)}


def publish(reference: str, layers: list[Path], config: dict[str, Any], architectures: list[str]) -> dict[str, str]:
    """Publish an index of layers that are named DIGEST.tar. Returns each architecture's manifest digest."""
    repository, tag = reference.split(":")
    described = []
    for layer in layers:
        if not _blob(layer.stem).exists():
            os.link(layer, _blob(layer.stem))
        _link(repository, f"_layers/sha256/{layer.stem}", layer.stem)
        described.append(
            {"mediaType": f"{_TYPE}.layer.v1.tar", "digest": f"sha256:{layer.stem}", "size": layer.stat().st_size}
        )
    rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in described]}
    manifests = []
    for architecture in architectures:
        platform = {"architecture": architecture, "os": "linux"}
        image = _put(repository, "config", {**platform, "config": config, "rootfs": rootfs})
        manifests.append({**_put(repository, "manifest", {"config": image, "layers": described}), "platform": platform})
    _put(repository, "index", {"manifests": manifests}, tag)
    return {manifest["platform"]["architecture"]: manifest["digest"] for manifest in manifests}


def publish_model(reference: str, layers: dict[str, bytes]) -> None:
    """Publish a model as Ollama's library holds one."""
    repository, tag = reference.split(":")

    def store(data: bytes, kind: str, place: str = "_layers") -> dict[str, Any]:
        digest = hashlib.sha256(data).hexdigest()
        _blob(digest).write_bytes(data)
        _link(repository, f"{place}/sha256/{digest}", digest)
        return {"mediaType": f"application/vnd.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    kind = "docker.distribution.manifest.v2+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"application/vnd.{kind}",
        "config": store(b'{"model_format": "gguf", "model_family": "llama"}', "docker.container.image.v1+json"),
        "layers": [store(data, f"ollama.image.{name}") for name, data in layers.items()],
    }
    stored = store(json.dumps(manifest).encode(), kind, "_manifests/revisions")
    _link(repository, f"_manifests/tags/{tag}/current", stored["digest"].removeprefix("sha256:"))


def delete(repository: str) -> None:
    shutil.rmtree(_V2 / "repositories" / repository)
