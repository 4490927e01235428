"""Removes the images, weights and records that no kept release needs."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from ... import disk
from ...contract import paths
from ...contract.fetching import Pinned, PruneRequest
from ...contract.jobs import JobRequest, JobResult
from ...contract.release import Release, all_weights, lineage
from ...contract.state import Event, kept_releases
from ...contract.units import size
from ...contract.words import Say
from ..base import containers, image_store, system
from ..base.records import Records
from ..fetching import cache, images, making
from . import ollama, recovery, transaction
from .launching import LAUNCHER

REMOVAL_SECONDS = 600


@dataclass
class Swept:
    # What is gone.
    removed: list[str] = field(default_factory=list)
    # What stays because it is the user's too.
    notes: list[str] = field(default_factory=list)
    # What should have gone, and did not.
    warnings: list[str] = field(default_factory=list)


def _drop_name(name: str) -> str:
    """Take one name from an image, which goes with its last. Returns Docker's reason if it refuses."""
    status, output = system.attempt("docker", "rmi", name, timeout=REMOVAL_SECONDS)
    return (output or f"docker rmi exited with status {status}") if status else ""


def _repository(reference: str) -> str:
    """Return a reference's repository as Docker lists it, which leaves out Docker Hub's name."""
    return reference.partition("@")[0].removeprefix("docker.io/library/").removeprefix("docker.io/")


def _may_drop(reference: str, names: list[str]) -> bool:
    """Tell whether the reference by which an image was pulled is there, and can go with no name of the user's.

    The containerd store lists references by digest among the tags, and drops a repository's tags with them.
    """
    tagged_in = [name.rpartition(":")[0] for name in names if "@" not in name]
    return bool(reference and _repository(reference) not in tagged_in and containers.image(reference))


def _see_whether_gone(image_id: str, title: str, swept: Swept) -> None:
    listed = containers.ask("/images/json?all=1")
    if listed is not None and image_id not in [each["Id"] for each in listed]:
        return swept.removed.append(title)
    left = containers.image(image_id) or {}
    if names := left.get("RepoTags") or left.get("RepoDigests"):
        return swept.notes.append(f"{title} stays: it also has the name {names[0]}")
    return swept.warnings.append(f"{title} may still be there: see `docker images --all`")


def _remove_image(digest: str, swept: Swept) -> None:
    """Drop the names that sparkfleet gave an image, and see whether the image went with them."""
    title, tag, receipt = f"image {digest[:19]}", containers.tag(digest), images.receipt(digest)
    if not (found := containers.image(tag)):
        return swept.warnings.append(f"{title} stays: Docker lists it, and does not describe it")
    reference = system.read(receipt)
    if not reference and found["RepoTags"] == [tag]:
        # The user pulled it by its digest, and it could go with its last tag.
        return swept.notes.append(f"{title} stays: sparkfleet did not pull it")
    # The tag goes last, so that a later prune finds an image that this one could not remove.
    names = [reference, tag] if _may_drop(reference, found["RepoTags"]) else [tag]
    for name in names:
        if refusal := _drop_name(name):
            return swept.warnings.append(f"{title} stays: {refusal}")
    receipt.unlink(missing_ok=True)
    making.description_of(digest).unlink(missing_ok=True)
    return _see_whether_gone(found["Id"], title, swept)


def _sweep_images(kept: list[Release], swept: Swept) -> None:
    if not containers.ask("/info") and any((paths.STATE / "images").glob("*")):
        swept.warnings.append("no image was removed: Docker does not answer")
    digests = {image["digest"] for release in kept for image in lineage(release["image"])}
    for digest in containers.staged_digests():
        if digest not in digests:
            _remove_image(digest, swept)


def _sweep_files(kept: list[Release], data_dir: str, pinned: Pinned | None, swept: Swept) -> None:
    """Remove weights, compile caches and blobs. On the fleet's cache, what the lock file has `pinned` stays."""
    weights = [each for release in kept for each in all_weights(release) if "id" in each]
    wanted = {containers.cache_folder(data_dir, release["image"]["digest"]).name for release in kept}
    wanted |= {each["id"] for each in weights}
    ollama.sweep(data_dir, [release["slug"] for release in kept])
    # By the shape of their names, since the user may keep things of their own in the same folder.
    for kind, title in (("weights", "weights"), ("cache", "compile cache")):
        for folder in sorted(Path(data_dir, kind).glob("[0-9a-f]" * 16)):
            if folder.name not in wanted:
                shutil.rmtree(folder)
                swept.removed.append(f"{title} {folder.name}")
    # An image that the fleet made is in no registry, so its blobs stay for hosts that come later.
    made = [image["digest"] for release in kept for image in lineage(release["image"]) if "made_of" in image]
    own = Pinned(digests=made, hashes=[file["hash"] for each in weights for file in each["files"]])
    _sweep_blobs(Path(data_dir, "blobs"), cache.blobs_of(own, Path(data_dir, "blobs")), pinned, swept)


def _sweep_blobs(store: Path, hashes: set[str], pinned: Pinned | None, swept: Swept) -> None:
    needed = hashes | cache.blobs_of(pinned, store) if pinned else hashes
    stale = [blob for blob in store.glob("[0-9a-f]" * 40 + "*") if blob.stem not in needed]
    for blob in stale:
        blob.unlink()
    if stale:
        swept.removed.append(f"{len(stale)} files from the cache" if pinned else f"{len(stale)} downloaded files")


def sweep(kept: list[Release], data_dirs: set[str], pinned: Pinned | None = None) -> Swept:
    """Remove every image and file that these releases do not need."""
    swept = Swept()
    _sweep_images(kept, swept)
    for data_dir in sorted(data_dirs):
        _sweep_files(kept, data_dir, pinned, swept)
    return swept


def _stored() -> list[Release]:
    return list(filter(None, map(Records().find_release, Records().release_ids())))


def _data_dirs(request: JobRequest, stored: list[Release]) -> set[str]:
    return {request["data_dir"], *(release["data_dir"] for release in stored)}


def _one_on_each_disk(folders: set[str]) -> list[Path]:
    existing = map(disk.nearest_existing, folders)
    return list({folder.stat().st_dev: folder for folder in existing}.values())


def prune(request: PruneRequest, say: Say) -> JobResult:
    """Remove all but what the last good releases, the ones before them and the ways back need."""
    with recovery.switch_lock(LAUNCHER, say):
        state, stored = Records().state(), _stored()
        data_dirs = _data_dirs(request, stored)
        disks = _one_on_each_disk({*data_dirs, image_store.folder(containers.ask("/info") or {})})
        before = sum(map(disk.free_bytes, disks))
        ids = kept_releases(state)
        kept = [release for release in stored if release["id"] in ids] + request.get("wanted", [])
        swept = sweep(kept, data_dirs, request.get("pinned"))
        for release in stored:
            if release["id"] not in ids:
                Records().forget_release(release["id"])
        outcome = "nothing was removed" if swept.warnings else "nothing to remove"
        if swept.removed:
            Records().note(Event.PRUNED, request["by"], ", ".join(swept.removed))
            freed = max(sum(map(disk.free_bytes, disks)) - before, 0)
            outcome = f"removed {', '.join(swept.removed)}; {size(freed)} freed"
        return JobResult(changed=bool(swept.removed), notes=[outcome, *swept.notes], warnings=swept.warnings)


def make_room(request: PruneRequest, say: Say) -> JobResult:
    """Prune before a download, so that nightlies cannot fill the disk. With nothing to remove, it says nothing."""
    result = prune(request, say)
    return result if result["changed"] else {**result, "notes": []}


def clear(request: JobRequest, say: Say) -> JobResult:
    """Stop and forget every server, and remove all that sparkfleet fetched."""
    with recovery.switch_lock(LAUNCHER, say):
        stopped = transaction.Switch(LAUNCHER, {**request, "releases": []}, say).run()
        if "error" in stopped:
            return stopped
        swept = sweep([], _data_dirs(request, _stored()))
        gone = "servers and weights" if swept.notes or swept.warnings else "servers, images and weights"
        return JobResult(changed=True, notes=[f"{gone} removed", *swept.notes], warnings=swept.warnings)
