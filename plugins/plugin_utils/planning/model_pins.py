"""Asks the hub, or Ollama's library, for a model's files and geometry. Their clients are imported only then."""

import hashlib
import json
import re
from urllib.parse import quote

from ...module_utils.contract.fetching import DOCKER_MANIFEST
from ...module_utils.contract.words import Say
from ..engines.base import Source
from ..findings import BadInput
from ..reading import MAX_BYTES
from .lockfile import FilePin, ModelPin
from .plans import HostPlan

TIMEOUT = 30


def _head(url: str, count: int, token: str = "") -> bytes:
    """Fetch the start of a file."""
    import urllib.request

    from ...module_utils.download.sources import TokenStaysHome

    headers = {"Range": f"bytes=0-{count - 1}"} | ({"Authorization": f"Bearer {token}"} if token else {})
    opener = urllib.request.build_opener(TokenStaysHome)
    with opener.open(urllib.request.Request(url, headers=headers), timeout=TIMEOUT) as response:
        return bytes(response.read(count))


def _describe(pin: ModelPin, url: str, is_gguf: bool, warn: Say, token: str = "") -> None:
    """Give a pin its model's geometry and heads. One that does not tell is pinned all the same."""
    from http.client import HTTPException

    from . import geometry

    try:
        head = _head(url, geometry.GGUF_HEAD_BYTES if is_gguf else MAX_BYTES, token)
    except (OSError, HTTPException) as error:
        warn(f"its geometry could not be read at {url} ({error}), so its fit may be unknown. Set geometry.")
        return
    pin.heads = None if is_gguf else geometry.heads(head)
    try:
        pin.geometry = geometry.read(head, is_gguf)
    except geometry.UnknownLayout as error:
        warn(f"{error}. Its KV cache is estimated only if its entry or recipe has geometry.")


def _describe_from_hub(source: Source, pin: ModelPin, host: HostPlan, warn: Say) -> None:
    paths = sorted(file.path for file in pin.files)
    ggufs = [path for path in paths if path.endswith(".gguf") and not re.search("mmproj|imatrix|mtp-", path)]
    if not (chosen := "config.json" if "config.json" in paths else next(iter(ggufs), "")):
        return
    url = f"{host.hub}/{source.repository}/resolve/{pin.commit}/{quote(chosen)}"
    # The estimate does not use the geometry of a draft model or a tokenizer.
    _describe(pin, url, chosen in ggufs, (lambda _: None) if source.role else warn, host.hub_token)


def pin_library_model(source: Source, host: HostPlan, warn: Say) -> ModelPin:
    """Pin a model of Ollama's library. Each layer of its manifest becomes a file named by its place and kind."""
    from http.client import HTTPException

    from ...module_utils.download.registry import Repository

    base, name = f"{host.settings.ollama_registry}/v2/{source.repository}", f"{source.repository}:{source.selector}"
    try:
        library = Repository(host.settings.ollama_registry, source.repository)
        manifest = json.loads(content := library.manifest(source.selector, (DOCKER_MANIFEST,)))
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
    pin = ModelPin(commit=hashlib.sha256(content).hexdigest()[:40], files=files)
    _describe(pin, f"{base}/blobs/sha256:{weights.hash}", is_gguf=True, warn=warn)
    return pin


def pin_model(source: Source, host: HostPlan, warn: Say) -> ModelPin:
    """Pin a model to its present commit, with its files and its geometry."""
    if source.in_library:
        return pin_library_model(source, host, warn)
    pin = _pin_on_hub(source, host)
    _describe_from_hub(source, pin, host, warn)
    return pin


def _hub_files(source: Source, host: HostPlan) -> ModelPin | None:
    """List a repository's files at its present commit. The result is None if the hub masks their hashes."""
    from huggingface_hub.hf_api import HfApi, RepoFile

    api = HfApi(endpoint=host.hub, token=host.hub_token or False)
    commit = api.model_info(source.repository, revision=source.revision, timeout=TIMEOUT).sha
    files = []
    for entry in api.list_repo_tree(source.repository, revision=commit, recursive=True):
        if isinstance(entry, RepoFile):
            digest = entry.lfs.sha256 if entry.lfs else entry.blob_id
            if "*" in digest:
                return None
            files.append(FilePin(path=entry.path, size=entry.size, hash=digest))
    return ModelPin(commit=commit or "", files=files)


def _pin_on_hub(source: Source, host: HostPlan) -> ModelPin:
    from huggingface_hub import errors

    repository = source.repository
    gated = f"{repository} is gated. Accept its licence on the hub, and set HF_TOKEN or sparkfleet_hf_token."
    try:
        pin = _hub_files(source, host)
    except errors.GatedRepoError:
        raise BadInput(gated) from None
    except errors.RevisionNotFoundError:
        raise BadInput(f"{repository} has no revision {source.revision}. Correct revision.") from None
    except errors.RepositoryNotFoundError:
        raise BadInput(
            f"{host.hub} has no model {repository}. Correct model; for a private one, set HF_TOKEN."
        ) from None
    except Exception as error:  # the hub client's transport errors differ between its versions
        # It writes "None" where the hub gave no reason.
        reason = str(error).strip().partition("\n")[0][:200].removesuffix(": None.").rstrip(".")
        raise BadInput(
            f"cannot pin {repository} at {host.hub}: {reason}. Check the network, or set HF_ENDPOINT."
        ) from None
    # To a visitor without access, the hub lists a gated model's files with their hashes masked.
    if pin is None:
        raise BadInput(gated)
    return pin
