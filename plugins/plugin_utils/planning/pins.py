"""Asks registries and hubs for what the lock file lacks. Nothing is imported or contacted if it lacks nothing."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...module_utils.host.ollama import MANIFEST_TYPE
from ..engines.base import Source
from ..findings import BadInput, Findings
from ..reading import MAX_BYTES
from .fleet import FleetPlan, HostPlan
from .lockfile import FilePin, ImagePin, ModelPin
from .references import Image
from .schema import Geometry, Registry, Settings

ARCHITECTURES = ("amd64", "arm64")
TIMEOUT = 30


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


def _head(url: str, count: int, token: str = "") -> bytes:
    """The start of a file."""
    import urllib.request

    from ...module_utils.host.blobs import TokenStaysHome

    headers = {"Range": f"bytes=0-{count - 1}"} | ({"Authorization": f"Bearer {token}"} if token else {})
    opener = urllib.request.build_opener(TokenStaysHome)
    with opener.open(urllib.request.Request(url, headers=headers), timeout=TIMEOUT) as response:
        return bytes(response.read(count))


def _geometry(url: str, is_gguf: bool, token: str = "") -> Geometry | None:
    """A model that does not tell is pinned all the same: its fit is then unknown."""
    from http.client import HTTPException

    from ..fit import geometry

    try:
        head = _head(url, geometry.GGUF_HEAD_BYTES if is_gguf else MAX_BYTES, token)
    except (OSError, HTTPException):
        return None
    return geometry.from_gguf(head) if is_gguf else geometry.from_config(head)


def _hub_geometry(source: Source, pin: ModelPin, host: HostPlan) -> Geometry | None:
    paths = sorted(file.path for file in pin.files)
    ggufs = [path for path in paths if path.endswith(".gguf") and not re.search("mmproj|imatrix|mtp-", path)]
    if not (chosen := "config.json" if "config.json" in paths else next(iter(ggufs), "")):
        return None
    url = f"{host.hub}/{source.repository}/resolve/{pin.commit}/{quote(chosen)}"
    return _geometry(url, chosen in ggufs, host.hub_token)


def pin_library_model(source: Source, host: HostPlan) -> ModelPin:
    """Each layer of Ollama's manifest becomes a file whose name is its place and kind."""
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    base, name = f"{host.settings.ollama_registry}/v2/{source.repository}", f"{source.repository}:{source.selector}"
    try:
        request = Request(f"{base}/manifests/{quote(source.selector)}", headers={"Accept": MANIFEST_TYPE})
        with urlopen(request, timeout=TIMEOUT) as response:
            manifest = json.loads(content := response.read(MAX_BYTES))
        layers = {"config": manifest["config"]} | {
            f"{number}.{layer['mediaType'].rpartition('.')[2]}": layer
            for number, layer in enumerate(manifest["layers"])
        }
        files = [
            FilePin(path=path, size=layer["size"], hash=layer["digest"].removeprefix("sha256:"))
            for path, layer in layers.items()
        ]
        weights = next(file for file in files if file.path.endswith(".model"))
    except (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        if getattr(error, "code", 0) == 404:
            raise BadInput(
                f"Ollama's library has no model {name}. Correct model; a GGUF on the hub is hf.co/ORG/NAME:QUANT."
            ) from None
        reason = str(error).partition("\n")[0][:200] or "it has no GGUF weights"
        raise BadInput(f"cannot pin {name} at {host.settings.ollama_registry}: {reason}. Check the network.") from None
    geometry = _geometry(f"{base}/blobs/sha256:{weights.hash}", is_gguf=True)
    return ModelPin(commit=hashlib.sha256(content).hexdigest()[:40], files=files, geometry=geometry)


def pin_model(source: Source, host: HostPlan) -> ModelPin:
    if source.in_library:
        return pin_library_model(source, host)
    pin = _pin_on_hub(source, host)
    pin.geometry = _hub_geometry(source, pin, host)
    return pin


def _pin_on_hub(source: Source, host: HostPlan) -> ModelPin:
    from huggingface_hub import HfApi, RepoFile, errors

    repository, api = source.repository, HfApi(endpoint=host.hub, token=host.hub_token or False)
    access = "Accept its licence on the hub, and set HF_TOKEN or sparkfleet_hf_token."
    try:
        commit = api.model_info(repository, revision=source.revision, timeout=TIMEOUT).sha
        entries = [
            entry
            for entry in api.list_repo_tree(repository, revision=commit, recursive=True)
            if isinstance(entry, RepoFile)
        ]
        # To a visitor without access, the hub lists a gated model's files with their hashes masked.
        if any(entry.lfs and "*" in entry.lfs.sha256 for entry in entries):
            raise BadInput(f"{repository} is gated. {access}")
        files = [
            FilePin(path=each.path, size=each.size, hash=each.lfs.sha256 if each.lfs else each.blob_id)
            for each in entries
        ]
        return ModelPin(commit=commit or "", files=files)
    except BadInput:
        raise
    except errors.GatedRepoError:
        raise BadInput(f"{repository} is gated. {access}") from None
    except errors.RevisionNotFoundError:
        raise BadInput(f"{repository} has no revision {source.revision}. Correct revision.") from None
    except errors.RepositoryNotFoundError:
        raise BadInput(
            f"{host.hub} has no model {repository}. Correct model; for a private one, set HF_TOKEN."
        ) from None
    except Exception as error:  # the hub client's transport errors differ between its versions
        reason = str(error).strip().partition("\n")[0][:200]
        raise BadInput(
            f"cannot pin {repository} at {host.hub}: {reason}. Check the network, or set HF_ENDPOINT."
        ) from None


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
