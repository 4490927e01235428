"""Day-two jobs on one host."""

from __future__ import annotations

import shutil
from pathlib import Path

from . import cache, containers, door, images, ollama, records, server, system, transaction
from .system import Doc, HostError, Say, size


def stop(request: Doc, say: Say) -> Doc:
    """Servers stay stopped, across boots and runs, until someone starts them."""
    with system.exclusive("switch"):
        transaction.recover(say)
        state = records.state()
        if state["stopped"]:
            return {"changed": False, "notes": ["already stopped"]}
        records.save_state({**state, "stopped": {"by": request["by"], "at": system.now()}})
        door.drain(servers := list(server.last_good(state).values()), say)
        for each in servers:
            say(f"{each.name}: stop")
            each.stop()
        records.note("stopped", request["by"], ", ".join(state["last_good"]))
        return {"changed": True, "notes": ["stopped; `sparkfleet start` brings the servers back"]}


def _keep_last_good(request: Doc, say: Say, **options: object) -> Doc:
    releases = [{"id": release_id} for release_id in records.state()["last_good"].values()]
    return transaction.Switch({**request, "releases": releases, **options}, say).run()


def start(request: Doc, say: Say) -> Doc:
    with system.exclusive("switch"):
        transaction.recover(say)
        records.save_state({**records.state(), "stopped": None})
        return _keep_last_good(request, say, event="started")


def verify(request: Doc, say: Say) -> Doc:
    with system.exclusive("switch"):
        transaction.recover(say)
        for name, each in server.last_good(records.state()).items():
            if (health := each.health()) != "healthy":
                raise HostError(f"{name} is {health}; `sparkfleet start` or site.yml brings it back")
        return _keep_last_good(request, say, verify=True)


def unhold(request: Doc, _: Say) -> Doc:
    with system.exclusive("switch"):
        state = records.state()
        if not state["hold"]:
            return {"changed": False, "notes": ["was not held"]}
        records.save_state({**state, "hold": None})
        records.note("unheld", request["by"], "")
        return {"changed": True, "notes": ["follows the inventory again from the next run"]}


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
    weights = [each for release in kept for each in containers.all_weights(release) if "id" in each]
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
    return [records.release(path.stem) for path in (system.STATE / "releases").glob("*.json")]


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
                (system.STATE / "releases" / f"{release['id']}.json").unlink()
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
