"""Stores the parts of an image in a folder of blobs: those that Docker saves, or a layer of changed files."""

from __future__ import annotations

import gzip
import hashlib
import json
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TypedDict

from ...contract.errors import HostError
from ...contract.words import FreeForm
from ...download.blobs import BLOCK

_OCI = "application/vnd.oci.image"
# A layer's kind, by its first bytes.
_PACKINGS = {b"\x1f\x8b": "+gzip", b"\x28\xb5\x2f\xfd": "+zstd"}


class Descriptor(TypedDict):
    """One part of an image, as its manifest names it."""

    mediaType: str
    digest: str
    size: int


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(BLOCK), b"")


def path_of(folder: Path, digest: str) -> Path:
    return folder / digest.removeprefix("sha256:")


def _store(folder: Path, blocks: Iterable[bytes]) -> str:
    """Store a blob, and return its digest."""
    partial, digest = folder / f"{'0' * 64}.part", hashlib.sha256()
    with partial.open("wb") as file:
        for block in blocks:
            digest.update(block)
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
    partial.chmod(0o644)
    partial.replace(folder / digest.hexdigest())
    return f"sha256:{digest.hexdigest()}"


def _layer(folder: Path, digest: str) -> Descriptor:
    with path_of(folder, digest).open("rb") as file:
        start = file.read(4)
    packing = next((name for magic, name in _PACKINGS.items() if start.startswith(magic)), "")
    return Descriptor(
        mediaType=f"{_OCI}.layer.v1.tar{packing}", digest=digest, size=path_of(folder, digest).stat().st_size
    )


def store_manifest(folder: Path, config: bytes, layers: list[Descriptor]) -> str:
    """Store an image's configuration and then its manifest, and return the image's digest."""
    described = Descriptor(mediaType=f"{_OCI}.config.v1+json", digest=_store(folder, [config]), size=len(config))
    manifest = {"schemaVersion": 2, "mediaType": f"{_OCI}.manifest.v1+json", "config": described, "layers": layers}
    return _store(folder, [json.dumps(manifest).encode()])


def in_oci_terms(layer: FreeForm) -> Descriptor:
    """Name a registry's layer as an OCI manifest has to."""
    packing = next((name for name in _PACKINGS.values() if layer["mediaType"].endswith(name[1:])), "")
    return Descriptor(mediaType=f"{_OCI}.layer.v1.tar{packing}", digest=layer["digest"], size=layer["size"])


def _unpack(stream: IO[bytes], folder: Path) -> dict[str, str]:
    """Store each file of an archive as a blob. Returns their digests by name."""
    digests: dict[str, str] = {}
    links: dict[str, str] = {}
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.issym():
                links[member.name] = os.path.normpath(os.path.join(os.path.dirname(member.name), member.linkname))
            elif member.isfile() and (content := archive.extractfile(member)):
                digests[member.name] = _store(folder, _blocks(content))
    return digests | {name: digests[target] for name, target in links.items()}


def store_saved(name: str, folder: Path) -> tuple[bytes, list[Descriptor]]:
    """Store the layers of an image that Docker has, and return its configuration with them."""
    before = set(folder.iterdir())
    with subprocess.Popen(["docker", "save", name], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as saving:
        try:
            digests = _unpack(saving.stdout, folder) if saving.stdout else {}
            (listed, *_) = json.loads(path_of(folder, digests["manifest.json"]).read_bytes())
            config = path_of(folder, digests[listed["Config"]]).read_bytes()
            layers = [_layer(folder, digests[each]) for each in listed["Layers"]]
        except (tarfile.TarError, LookupError, ValueError) as error:
            saving.kill()
            raise HostError(f"docker save {name} failed: {saving.communicate()[1].decode().strip() or error}") from None
    for unused in set(folder.iterdir()) - before - {path_of(folder, each["digest"]) for each in layers}:
        unused.unlink()
    return config, layers


def store_changes(root: Path, paths: Iterable[str], folder: Path) -> tuple[Descriptor, str]:
    """Store a layer with these paths as they are below `root`. Returns it, and the digest of its unpacked form."""
    with tempfile.TemporaryFile(dir=folder) as plain, tempfile.TemporaryFile(dir=folder) as packed:
        with tarfile.open(fileobj=plain, mode="w") as archive:
            for name in sorted(path.lstrip("/") for path in paths):
                if os.path.lexists(root / name):
                    archive.add(root / name, name, recursive=False)
                else:
                    archive.addfile(tarfile.TarInfo(str(Path(name).with_name(f".wh.{Path(name).name}"))))
        plain.seek(0)
        unpacked = hashlib.sha256()
        with gzip.GzipFile("", "wb", 1, packed, mtime=0) as packing:
            for block in _blocks(plain):
                unpacked.update(block)
                packing.write(block)
        packed.seek(0)
        return _layer(folder, _store(folder, _blocks(packed))), f"sha256:{unpacked.hexdigest()}"
