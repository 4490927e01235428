"""The jobs that bring images and weights to a host, try them, and remove them again."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict, final

from .jobs import JobRequest, JobResult
from .release import Image, Release, Weights

CACHE_USER, CACHE_UNIT = "sparkfleet-cache", "sparkfleet-cache.service"
SHARE_UNIT = "sparkfleet-share.service"
CACHE_CONFIG = Path("/etc/sparkfleet/cache.json")
# The exit status of a dry parse that cannot run in this image. Its last line of output says why.
CANNOT_CHECK = 77
# Where Ollama's container has its store.
OLLAMA_STORE = "/ollama"
DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


class CacheConfig(TypedDict):
    folder: str
    port: int


class ImageSource(TypedDict):
    """A repository in a registry, or in a mirror of it."""

    registry: str
    # With the registry's name in front.
    repository: str
    # The text of a certificate authority to trust, or nothing.
    ca: str
    # Whether it speaks plain HTTP.
    insecure: bool


class DownloadSecrets(TypedDict, total=False):
    # USER:PASSWORD for each registry.
    logins: dict[str, str]
    # For the hub.
    token: str


class _EveryDownload(TypedDict):
    # For each image's digest, where to look, in order.
    sources: dict[str, list[ImageSource]]
    # The URLs of the hub, and of Ollama's library.
    endpoint: str
    library: str
    # Hugging Face's folders on the host that may have a file.
    caches: list[str]
    # The offline bundle's folder on the host.
    bundle: str | None
    stall_seconds: float
    # The variables that name a web proxy.
    proxy: dict[str, str]


class Download(_EveryDownload, total=False):
    """Where images and weights are to be had."""

    # The URLs of the fleet's cache, the fastest first.
    peers: list[str]
    # For each image that the fleet made, by its digest: the URLs of a host that shares it.
    holders: dict[str, list[str]]
    # They travel apart from the request, and join it on the host.
    secrets: DownloadSecrets


class FetchRequest(JobRequest, Download):
    """For the jobs `pull` and `weights`."""

    releases: list[Release]


class PatchFile(TypedDict):
    # In Base64.
    content: str
    is_executable: bool


class Patch(TypedDict):
    name: str
    # By their paths within its folder.
    files: dict[str, PatchFile]


class Making(TypedDict):
    """One image to make. The release's own image stands for it, with no true digest yet."""

    release: Release
    # Its name in this host's Docker. Empty if it is made by patches.
    local_name: str
    # The pin that it has had so far, which stands if that image is the same.
    earlier: Image | None
    patches: list[Patch]


class MakeRequest(FetchRequest):
    makings: list[Making]


class MakeResult(JobResult, total=False):
    # By the digest that stood for each.
    made: dict[str, Image]


class ShareRequest(JobRequest):
    port: int


@final
class CacheImage(Image):
    # Whether a host of this run is about to fetch it.
    awaited: bool


@final
class CacheWeights(Weights):
    awaited: bool


CacheItem = CacheImage | CacheWeights


class FillRequest(JobRequest, Download):
    items: list[CacheItem]


class GpuProbe(TypedDict):
    """A command whose output matches `expect`, a regular expression, if the engine can use the GPU."""

    argv: list[str]
    expect: str


class _EveryRehearsal(JobRequest):
    releases: list[Release]
    # Each release's dry parse, by its id.
    commands: dict[str, list[str]]


class RehearseRequest(_EveryRehearsal, total=False):
    # By release id.
    gpu_probes: dict[str, GpuProbe]


class Pinned(TypedDict):
    """Every image and every model's file in the lock file."""

    digests: list[str]
    hashes: list[str]


class PruneRequest(JobRequest, total=False):
    # Only for the fleet's cache, which keeps these too.
    pinned: Pinned
    # Only before a download: the releases that the run is staging, whose files stay too.
    wanted: list[Release]
