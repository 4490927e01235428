"""Asks a registry which image a name stands for, on each architecture. It is imported only when a pin is needed."""

import hashlib
import json
import os
import ssl
from pathlib import Path

import certifi

from ...module_utils.contract.words import FreeForm
from ...module_utils.download import registry
from ...module_utils.download.sources import NETWORK_ERRORS, status_of
from ..findings import BadInput
from .lockfile import ImagePin
from .references import Image
from .schema import Registry


def _trust(settings: Registry, folder: Path) -> ssl.SSLContext:
    """Trust the system's authorities, and the user's or else certifi's: a Mac's Python may have none."""
    context = ssl.create_default_context()
    if settings.ca_file:
        path = str(folder / settings.ca_file)
    else:
        path = os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where()
    try:
        context.load_verify_locations(path)
    except OSError:
        raise BadInput(f"{path} holds no certificate in PEM. Correct ca_file in sparkfleet_registries.") from None
    return context


def _manifest(repository: registry.Repository, reference: str) -> tuple[str, FreeForm]:
    """Fetch a manifest or an index. Returns its digest and its content."""
    content = repository.manifest(reference, registry.MANIFESTS + registry.INDEXES)
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    if reference.startswith("sha256:") and digest != reference:
        raise ValueError("the manifest does not match its digest")
    return digest, json.loads(content)


def _manifests(repository: registry.Repository, image: Image, wanted: tuple[str, ...]) -> list[tuple[str, FreeForm]]:
    digest, top = _manifest(repository, image.digest or image.tag)
    if "manifests" not in top:
        return [(digest, top)]
    for_linux = [entry for entry in top["manifests"] if entry.get("platform", {}).get("os") == "linux"]
    return [_manifest(repository, each["digest"]) for each in for_linux if each["platform"]["architecture"] in wanted]


def _pins(image: Image, settings: Registry, folder: Path, wanted: tuple[str, ...]) -> dict[str, ImagePin]:
    login = f"{settings.username}:{settings.password}" if settings.password else ""
    url = registry.url_of(image.registry, settings.insecure)
    repository = registry.Repository(url, image.path, login, _trust(settings, folder))
    pins: dict[str, ImagePin] = {}
    for digest, manifest in _manifests(repository, image, wanted):
        config = json.loads(repository.small_blob(manifest["config"]["digest"]))
        env = dict(line.partition("=")[::2] for line in config.get("config", {}).get("Env") or [])
        size = sum(layer["size"] for layer in manifest["layers"])
        created, cuda = config.get("created", "")[:10], env.get("CUDA_VERSION", "")
        pins.setdefault(config["architecture"], ImagePin(digest=digest, size=size, created=created, cuda=cuda))
    return pins


def _trouble(error: Exception, name: str, settings: Registry) -> str:
    """Say what went wrong with a registry, and what to do."""
    status, cause = status_of(error), getattr(error, "reason", error)
    setting = f"sparkfleet_registries['{name}']"
    if status == 401 and settings.insecure:
        return "wants a login, which is never sent over plain HTTP"
    if status in (401, 403):
        return f"refused access. Check the image's name, or set username and password in {setting}"
    if status == 404:
        return "has no such image or tag. Check the name"
    if isinstance(cause, ssl.SSLError):
        return f"could not be trusted. Set ca_file, or for plain HTTP insecure: true, in {setting}"
    if isinstance(cause, OSError):
        why = cause.strerror or cause
        return f"cannot be reached from this machine ({why}). Check the network, or set mirrors in {setting}"
    return f"answered badly ({status or cause})"


def pin(key: str, places: list[tuple[Image, Registry]], folder: Path, wanted: tuple[str, ...]) -> dict[str, ImagePin]:
    """Pin an image for the wanted architectures, at the first of its places that has it."""
    troubles = []
    for image, settings in places:
        try:
            return _pins(image, settings, folder, wanted)
        except (*NETWORK_ERRORS, ValueError, LookupError, TypeError, AttributeError) as error:
            troubles.append(f"{image.registry} {_trouble(error, image.registry, settings)}.")
    raise BadInput(f"cannot pin the image {key}: {' '.join(troubles)}")
