"""Asks registries and hubs for what the lock file lacks. Nothing is imported or contacted if it lacks nothing."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..findings import BadInput, Findings
from .fleet import FleetPlan
from .lockfile import ImagePin
from .model_pins import TIMEOUT, pin_model
from .references import Image
from .schema import Registry, Settings

ARCHITECTURES = ("amd64", "arm64")


def sources(image: Image, settings: Settings) -> list[tuple[Image, Registry]]:
    """Where to look for an image, in order: its registry's mirrors, then the registry."""
    mirrors = settings.registries.get(image.registry, Registry()).mirrors
    return [
        (place, settings.registries.get(place.registry, Registry())) for place in [*map(image.through, mirrors), image]
    ]


def _platforms(image: Image, registry: Registry, folder: Path) -> dict[str, ImagePin]:
    from dxf import DXF

    def log_in(client: Any, response: Any) -> None:
        client.authenticate(registry.username, registry.password, actions=["pull"], response=response)

    host = "registry-1.docker.io" if image.registry == "docker.io" else image.registry
    trust = str(folder / registry.ca_file) if registry.ca_file else True
    client = DXF(host, image.path, log_in, insecure=registry.insecure, tlsverify=trust, timeout=TIMEOUT)

    def manifest(reference: str) -> tuple[str, Any]:
        content = client.get_manifest_and_response(reference)[1].content
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        if reference.startswith("sha256:") and digest != reference:
            raise ValueError("the manifest does not match its digest")
        return digest, json.loads(content)

    top = manifest(image.digest or image.tag)
    entries = [entry for entry in top[1].get("manifests", []) if entry.get("platform", {}).get("os") == "linux"]
    wanted = [manifest(entry["digest"]) for entry in entries if entry["platform"]["architecture"] in ARCHITECTURES]
    pins: dict[str, ImagePin] = {}
    for digest, document in wanted if "manifests" in top[1] else [top]:
        config = json.loads(b"".join(client.pull_blob(document["config"]["digest"])))
        env = dict(line.partition("=")[::2] for line in config.get("config", {}).get("Env") or [])
        size = sum(layer["size"] for layer in document["layers"])
        pin = ImagePin(
            digest=digest, size=size, created=config.get("created", "")[:10], cuda=env.get("CUDA_VERSION", "")
        )
        pins.setdefault(config["architecture"], pin)
    return pins


def _registry_trouble(error: Exception, registry: str) -> str:
    status, kind = getattr(getattr(error, "response", None), "status_code", 0), type(error).__name__
    setting = f"sparkfleet_registries['{registry}']"
    if kind == "DXFAuthInsecureError":
        return "wants a login, which is never sent over plain HTTP"
    if kind == "DXFUnauthorizedError" or status in (401, 403):
        return f"refused access. Check the image's name, or set username and password in {setting}"
    if status == 404:
        return "has no such image or tag. Check the name"
    if kind == "SSLError":
        return f"could not be trusted. Set ca_file, or for plain HTTP insecure: true, in {setting}"
    if kind in ("ConnectionError", "ConnectTimeout", "ReadTimeout", "ProxyError"):
        return f"cannot be reached from this machine. Check the network, or set mirrors in {setting}"
    return f"answered badly ({status or error})"


def pin_image(image: Image, settings: Settings, folder: Path) -> dict[str, ImagePin]:
    from dxf.exceptions import DXFError

    troubles = []
    for place, registry in sources(image, settings):
        try:
            return _platforms(place, registry, folder)
        except (DXFError, OSError, ValueError, KeyError) as error:
            troubles.append(f"{place.registry} {_registry_trouble(error, place.registry)}.")
    raise BadInput(f"cannot pin the image {image.key}: {' '.join(troubles)}")


def complete(plan: FleetPlan, hosts: Iterable[str], findings: Findings, renew: Iterable[str] = ()) -> None:
    """Add the missing pins of these hosts' models. `renew` names the kinds of pin to move: images, models."""
    outcomes: dict[tuple[str, str], str] = {}

    def settle(kind: str, key: str, about: Findings, resolve: Any, *arguments: Any) -> None:
        pins = getattr(plan.lock, kind)
        if (kind, key) not in outcomes and (key not in pins or kind in renew):
            try:
                pins[key], outcomes[kind, key] = resolve(*arguments), ""
            except BadInput as error:
                outcomes[kind, key] = str(error)
        if outcomes.get((kind, key)):
            about.error(outcomes[kind, key])

    for host in (plan.hosts[name] for name in hosts):
        for model in host.models.values():
            about = findings.about(host.name, model.name)
            if model.engine.is_managed:
                settle("images", model.image.key, about, pin_image, model.image, host.settings, plan.folder)
            for source in model.downloads:
                settle("models", source.pin_key, about, pin_model, source, host)
