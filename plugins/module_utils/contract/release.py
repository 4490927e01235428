"""A release: everything that decides what one server does, as the controller renders it and a host stores it."""

from __future__ import annotations

from typing import TypedDict


class _EveryImage(TypedDict):
    name: str
    digest: str
    size: int
    created: str
    cuda: str


class Image(_EveryImage, total=False):
    # Only for an image that is in no registry, as the fleet made it: a hash of what it was made of.
    made_of: str
    # Only for a patched one: the image to which it adds one layer.
    base: Image


class File(TypedDict):
    path: str
    size: int
    hash: str


class Weights(TypedDict, total=False):
    """A `path` on the host; or all the other keys, for pinned files; or none, for an external server."""

    path: str
    id: str
    repository: str
    commit: str
    in_library: bool
    files: list[File]
    # Which folder of the stored weights appears at which path in the container.
    subfolder: str
    mount: str


class Members(TypedDict):
    """One host's part in a model that spans several."""

    # The same on every host that runs the same release of the model.
    group: str
    rank: int
    addresses: list[str]


class Traits(TypedDict, total=False):
    """How an engine differs from vLLM and llama.cpp. These are hashed into the id, so a new key restarts servers."""

    health: str
    key_file: str
    # Whether that file is YAML, with the key under this name.
    key_name: str


class MemoryNeed(TypedDict):
    """What must be free at the start: a `share` of each of so many `cards` (0 for all), or `bytes` over them."""

    share: float
    bytes: int
    cards: int
    unified: bool


class CheckSettings(TypedDict, total=False):
    level: str
    advice: str
    prompt: str
    expect: str
    min_ratio: float


class _FirstTimeouts(TypedDict):
    start: float
    request: float
    memory: float
    drain: float
    stop: float


class Timeouts(_FirstTimeouts, total=False):
    """In seconds. The oldest records lack `finish`."""

    finish: float


class WatchdogSettings(TypedDict):
    interval_seconds: float
    stall_seconds: float
    restarts: int


class OnDemand(TypedDict):
    """How a model that is started by a request shares its host."""

    # After so long with no request it is stopped. With 0, only to make room.
    idle_seconds: float
    # For each card that it uses: its share of what the models that are always on leave there.
    room: dict[str, float]
    # The most such models that may run at once, or 0.
    limit: int


class _EveryPolicy(TypedDict):
    checks: dict[str, CheckSettings]
    timeouts: Timeouts
    watchdog: WatchdogSettings


class Policy(_EveryPolicy, total=False):
    """How a server is judged. It can change without a restart."""

    on_demand: OnDemand


class _EveryRelease(TypedDict):
    id: str
    policy_id: str
    name: str
    slug: str
    aliases: list[str]
    hardware: str
    engine: str
    model: str
    task: str
    image: Image
    weights: Weights
    # Empty for an external server.
    argv: list[str]
    env: dict[str, str]
    key_variable: str
    secret_version: str
    port: int
    # Each mounted file's path in the container, and its text.
    files: dict[str, str]
    devices: list[str]
    docker_options: list[str]
    data_dir: str
    memory: MemoryNeed
    policy: Policy


class Release(_EveryRelease, total=False):
    # The weights of a draft model, projector or tokenizer.
    companions: list[Weights]
    mounts: list[str]
    traits: Traits
    names: list[str | int]
    # Those of the aliases that are LoRA adapters.
    loras: list[str]
    members: Members
    # The hosts that share the model, the leader first.
    hosts: list[str]
    # The estimate's least, likeliest and greatest size of the KV cache.
    expected_kv_gib: list[float] | None
    # Variables beneath the user's own, which are no part of the id: they apply from the next start.
    host_env: dict[str, str]
    # Only in a host's own record.
    secrets: dict[str, str]


def is_external(release: Release) -> bool:
    return not release["argv"]


def is_on_demand(release: Release) -> bool:
    return "on_demand" in release["policy"]


def lineage(image: Image) -> list[Image]:
    """List the images that a host needs for this one: its base first, if it has one."""
    return [*lineage(image["base"]), image] if "base" in image else [image]


def generates_text(task: str) -> bool:
    return task in ("chat", "completion")


def all_weights(release: Release) -> list[Weights]:
    """List the model's weights, and those of a draft model, projector or tokenizer."""
    return [each for each in (release["weights"], *release.get("companions", [])) if each]


def own_paths(model_path: str, mounts: list[str]) -> list[str]:
    """List the paths on the host that a model's path, if it has one, and its mounts name."""
    model = [model_path] if model_path else []
    return model + [each.partition(":")[0] for each in mounts]


def host_paths(release: Release) -> list[str]:
    """List the user's own files that the release needs on the host."""
    return own_paths(release["weights"].get("path", ""), release.get("mounts", []))


def is_worker(release: Release) -> bool:
    return "members" in release and release["members"]["rank"] > 0


def group_of(release: Release) -> str:
    """Return the id that the hosts of a shared model have in common, or nothing for a model on one host."""
    return release["members"]["group"] if "members" in release else ""


def peers_of(release: Release) -> dict[str, str]:
    """Return the name and address of each of a leader's workers, or of a worker's leader."""
    if "members" not in release:
        return {}
    everyone = list(zip(release["hosts"], release["members"]["addresses"], strict=True))
    return dict(everyone[:1] if is_worker(release) else everyone[1:])


def finish_seconds(release: Release) -> float:
    """Return how long requests through the front door may take to end before a stop."""
    return release["policy"]["timeouts"].get("finish", 600)
