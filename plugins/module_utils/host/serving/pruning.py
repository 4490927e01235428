"""Removes the images, weights and records that no kept release needs."""

from __future__ import annotations

import shutil
from pathlib import Path

from ...contract import paths
from ...contract.legacy import Doc
from ...contract.release import all_weights
from ...contract.units import size
from ...contract.words import Say
from ..base import containers, records, system
from ..fetching import cache, images
from . import ollama, transaction


def _remove_image(digest: str) -> bool:
    tag, receipt = containers.tag(digest), images.receipt(digest)
    reference = system.read(receipt)
    # Removing an image's last tag removes the image, which is not ours to do if the user pulled it.
    if not reference and (containers.image(tag) or {}).get("RepoTags") == [tag]:
        return False
    if system.attempt("docker", "rmi", tag, timeout=600)[0]:
        return False
    if reference and not (containers.image(reference) or {}).get("RepoTags"):
        system.attempt("docker", "rmi", reference, timeout=600)
    receipt.unlink(missing_ok=True)
    return True


def _sweep(kept: list[Doc], data_dirs: set[str], pinned: Doc | None = None) -> list[str]:
    """On the fleet's cache, what the lock file has `pinned` stays too."""
    digests = {release["image"]["digest"] for release in kept}
    removed = [
        f"image {digest[:19]}"
        for digest in containers.staged_digests()
        if digest not in digests and _remove_image(digest)
    ]
    weights = [each for release in kept for each in all_weights(release) if "id" in each]
    hashes = {file["hash"] for each in weights for file in each["files"]}
    for data_dir in sorted(data_dirs):
        wanted = {containers.cache_folder(data_dir, digest).name for digest in digests}
        wanted |= {each["id"] for each in weights}
        ollama.sweep(data_dir, [release["slug"] for release in kept])
        # By the shape of their names, since the user may keep things of their own in the same folder.
        for kind in ("weights", "cache"):
            for folder in sorted(Path(data_dir, kind).glob("[0-9a-f]" * 16)):
                if folder.name not in wanted:
                    shutil.rmtree(folder)
                    removed.append(f"{kind} {folder.name}")
        store = Path(data_dir, "blobs")
        needed = hashes | (cache.with_layers(store, **pinned) if pinned else set())
        stale = [blob for blob in store.glob("[0-9a-f]" * 40 + "*") if blob.name not in needed]
        for blob in stale:
            blob.unlink()
        removed += [f"{len(stale)} files from the cache"] if pinned and stale else []
    return removed


def _stored() -> list[Doc]:
    return [records.release(path.stem) for path in (paths.STATE / "releases").glob("*.json")]


def prune(request: Doc, say: Say) -> Doc:
    with system.exclusive("switch"):
        transaction.recover(say)
        state, stored, before = records.state(), _stored(), system.free_bytes(request["data_dir"])
        ids = {*state["last_good"].values(), *state["previous"].values()}
        kept = [release for release in stored if release["id"] in ids]
        removed = _sweep(
            kept, {request["data_dir"], *(release["data_dir"] for release in stored)}, request.get("pinned")
        )
        for release in stored:
            if release["id"] not in ids:
                (paths.STATE / "releases" / f"{release['id']}.json").unlink()
        if not removed:
            return {"changed": False, "notes": ["nothing to remove"]}
        records.note("pruned", request["by"], ", ".join(removed))
        freed = size(max(system.free_bytes(request["data_dir"]) - before, 0))
        return {"changed": True, "notes": [f"removed {', '.join(removed)}; {freed} freed"]}


def clear(request: Doc, say: Say) -> Doc:
    """Stop and forget every server, and remove all that sparkfleet fetched."""
    with system.exclusive("switch"):
        transaction.recover(say)
        transaction.Switch({**request, "releases": []}, say).run()
        _sweep([], {request["data_dir"], *(release["data_dir"] for release in _stored())})
        return {"changed": True, "notes": ["servers, images and weights removed"]}
