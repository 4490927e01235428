"""Copies an image from its registry into a folder of blobs, as it is there, so that its digest still holds."""

from __future__ import annotations

import hashlib
import json
import re
import ssl
from pathlib import Path

from .. import atomic
from ..contract.errors import HostError
from ..contract.fetching import Download, ImageSource
from ..contract.release import File, Image
from . import blobs, registry
from .sources import NETWORK_ERRORS, Reporter, Source, describe, status_of

DELETED = " Registries delete old nightlies: `sparkfleet upgrade` pins the current one."


def login_for(place: ImageSource, request: Download) -> str:
    return request.get("secrets", {}).get("logins", {}).get(place["registry"], "")


def connect(place: ImageSource, login: str) -> tuple[registry.Repository, Source]:
    """Make the client for a place's manifests, and the source of its blobs."""
    name, trust = place["registry"], ssl.create_default_context()
    if place["ca"]:
        trust.load_verify_locations(cadata=place["ca"])
    path = place["repository"].partition("/")[2]
    repository = registry.Repository(registry.url_of(name, place["insecure"]), path, login, trust)
    return repository, repository.source(name, f"Set its login in sparkfleet_registries['{name}']")


def is_named(content: bytes, digest: str) -> bool:
    return hashlib.sha256(content).hexdigest() == digest.removeprefix("sha256:")


def stored_manifest(folder: Path, digest: str) -> bytes | None:
    """Read an image's manifest from a folder of blobs, unless it is missing or damaged."""
    path = folder / digest.removeprefix("sha256:")
    if path.is_file() and is_named(content := path.read_bytes(), digest):
        return content
    return None


def parts(manifest: bytes) -> list[File]:
    """List an image's configuration and layers."""
    document = json.loads(manifest)
    found = [
        File(path=f"the layer {each['digest'][7:19]}", size=each["size"], hash=each["digest"][7:])
        for each in (document["config"], *document["layers"])
    ]
    if not all(re.fullmatch(r"[0-9a-f]{64}", each["hash"]) for each in found):
        raise HostError("the image names a layer by something other than a SHA-256")
    return found


def _manifest(
    image: Image, places: list[tuple[registry.Repository, Source]], bundle: str | None, reporter: Reporter
) -> bytes:
    """Get an image's manifest from the bundle, or else from the first registry that has it."""
    digest, problems, advice = image["digest"], [], ""
    if bundle:
        if content := stored_manifest(Path(bundle, "blobs"), digest):
            return content
        problems.append(blobs.bundle_problem(bundle, digest.removeprefix("sha256:")))
    for repository, source in places:
        try:
            content = repository.manifest(digest)
        except NETWORK_ERRORS as error:
            problems.append(f"{source.name} failed: {describe(error, source)}")
            if status_of(error) == 404:
                advice = DELETED
            continue
        if is_named(content, digest):
            reporter.fell_back(f"files of {image['name']}", source.name, problems)
            return content
        problems.append(f"{source.name} failed: its hash was wrong")
    raise HostError(f"could not fetch {image['name']}: {'; '.join(problems)}.{advice}")


def fetch_description(image: Image, request: Download, reporter: Reporter) -> tuple[bytes, bytes]:
    """Get an image's manifest and its configuration from a registry."""
    places = [connect(place, login_for(place, request)) for place in request["sources"].get(image["digest"], [])]
    manifest, problems = _manifest(image, places, None, reporter), []
    for repository, source in places:
        try:
            return manifest, repository.small_blob(json.loads(manifest)["config"]["digest"])
        except NETWORK_ERRORS as error:
            problems.append(f"{source.name} failed: {describe(error, source)}")
    raise HostError(f"could not fetch the configuration of {image['name']}: {'; '.join(problems)}.")


def copy(image: Image, folder: Path, request: Download, reporter: Reporter) -> bool:
    """Store an image's blobs, and tell whether any were missing. The manifest comes last, and so marks it as whole."""
    places = [connect(place, login_for(place, request)) for place in request["sources"][image["digest"]]]
    bundle, stored = request.get("bundle"), stored_manifest(folder, image["digest"])
    manifest = stored or _manifest(image, places, bundle, reporter)
    sources = [source for _, source in places]
    fetch = blobs.Fetch(folder, image["name"], sources, request["stall_seconds"], reporter, bundle=bundle)
    changed = fetch.run(parts(manifest))
    if not stored:
        atomic.replace(folder / image["digest"].removeprefix("sha256:"), manifest, 0o644)
    return changed or not stored
