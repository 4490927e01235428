"""Renders a release: everything that decides what a server does, with an id that is a hash of that alone."""

from collections.abc import Mapping
from typing import cast

from ...module_utils.contract.release import (
    CheckSettings,
    File,
    Image,
    Members,
    MemoryNeed,
    OnDemand,
    Policy,
    Release,
    Timeouts,
    WatchdogSettings,
    Weights,
)
from ..engines.base import Source
from ..findings import BadInput
from ..kit import canonical, short_hash, slow_hash
from . import entry, hardware, made
from .lockfile import Lock
from .model import ModelPlan
from .plans import HostPlan

# The keys that each id is a hash of. A change to these lists restarts, or verifies again, every server of every user.
# The optional parts are left out where empty, so that a new kind of part changes the id of no release without it.
_OPTIONAL = ("companions", "mounts", "traits", "names")
_IN_ID = ("argv", "weights", "files", "devices", "docker_options", "secret_version", "members", *_OPTIONAL)
_IN_POLICY_ID = ("task", "data_dir", "memory", "policy")


def _only(release: Mapping[str, object], keys: tuple[str, ...]) -> dict[str, object]:
    return {key: release[key] for key in keys if key in release}


def secrets(host: HostPlan, model: ModelPlan) -> dict[str, str]:
    """Return the variables that travel apart from the release."""
    if host.settings.api_key and model.engine.is_managed:
        return model.secret_env | {model.engine.key_variable: host.settings.api_key}
    return model.secret_env


def weights_of(model: ModelPlan, lock: Lock, source: Source | None = None) -> Weights:
    """Describe the model's own weights, or those of one of its companions."""
    source = source or model.source
    if not source.repository:
        return Weights(path=source.path) if source.path else Weights()
    commit = lock.models[source.pin_key].commit
    weights = Weights(repository=source.repository, commit=commit)
    if source.in_library:
        weights["in_library"] = True
    files = [File(path=file.path, size=file.size, hash=file.hash) for file in model.weights(lock, source)]
    weights["id"] = short_hash([weights, files], 16)
    weights["files"] = files
    weights["subfolder"], weights["mount"] = model.engine.mount(source, commit)
    return weights


def _image(model: ModelPlan, architecture: str, lock: Lock) -> Image:
    if not model.engine.is_managed:
        return Image(name="", digest="", size=0, created="", cuda="")
    pins = lock.images[model.base_key]
    if architecture not in pins:
        raise BadInput(
            f"the image {model.base_key} is built for {', '.join(pins) or 'other systems'}, and this host is "
            f"{architecture}. Choose an image for it."
        )
    base = made.image_of(model.base_key, pins[architecture])
    if not model.patches:
        return base
    return {**made.image_of(model.image_key, lock.images[model.image_key][architecture]), "base": base}


def _memory(host: HostPlan, model: ModelPlan, weights: Weights) -> MemoryNeed:
    """Return what must be free on this host, which holds one node's part of the model."""
    loaded = sum(file["size"] for file in weights.get("files", [])) - model.merged.values.get("size_on_disk", 0)
    weight_bytes = max(loaded, 0) // model.node_count
    need = model.engine.memory(model.merged.args, weight_bytes, bool(host.devices(model)))
    unified = hardware.record(host.hardware)["unified"]
    return MemoryNeed(share=need.share, bytes=need.bytes, cards=need.cards // model.node_count, unified=unified)


def _policy(model: ModelPlan) -> Policy:
    limits, watchdog = entry.Timeouts(**model.merged.timeouts), entry.Watchdog(**model.merged.watchdog)
    return Policy(
        # The user's input, which entry.Check has validated.
        checks=cast(dict[str, CheckSettings], model.merged.checks),
        # As floats, so that stating a default changes no id.
        timeouts=Timeouts(
            start=float(limits.start),
            request=float(limits.request),
            memory=float(limits.memory),
            drain=float(limits.drain),
            finish=float(limits.finish),
            stop=float(limits.stop),
        ),
        watchdog=WatchdogSettings(
            interval_seconds=watchdog.interval_seconds, stall_seconds=watchdog.stall_seconds, restarts=watchdog.restarts
        ),
    )


def _add_optional_parts(release: Release, model: ModelPlan, lock: Lock) -> None:
    if companions := model.other_weights:
        release["companions"] = [weights_of(model, lock, source) for source in companions]
    if model.mounts:
        release["mounts"] = model.mounts
    if model.loras:
        release["loras"] = list(model.loras)
    if model.merged.values.get("io_uring"):
        release["docker_options"] += ["--security-opt", "seccomp=unconfined", "--ulimit", "memlock=-1"]
    if model.engine.traits:
        release["traits"] = model.engine.traits.copy()
    if not model.engine.command_has_names:
        release["names"] = [*model.names, model.port]
    if host_env := model.engine.host_env(release["policy"]["timeouts"]["start"]):
        release["host_env"] = host_env


def _add_members(release: Release, model: ModelPlan, lock: Lock) -> None:
    """Add this host's part in a shared model, with a hash of all that its hosts have in common."""
    if not (members := model.members):
        return
    digests = {name: pin.digest for name, pin in lock.images[model.base_key].items()}
    if model.patches:
        digests["patched"] = release["image"]["digest"]
    # Unlike the release's id, this hash has the absent parts too, each in an empty form.
    absent: dict[str, object] = {
        "companions": [],
        "mounts": model.merged.values.get("mounts"),
        "traits": {},
        "names": None,
    }
    parts = absent | _only(release, _OPTIONAL)
    group = short_hash([model.name, members.shared, members.addresses, digests, release["weights"], parts], 12)
    release["members"] = Members(group=group, rank=members.rank, addresses=members.addresses)
    release["hosts"] = members.hosts


def with_terms(release: Release, host: HostPlan, model: ModelPlan) -> Release:
    """Return a release with its terms for starting on demand, which are complete once `fit` has looked."""
    found = release.copy()
    if model.is_on_demand:
        idle_seconds = float(model.merged.values.get("idle_minutes", 0) * 60)
        terms = OnDemand(idle_seconds=idle_seconds, room=model.room, limit=host.settings.on_demand_limit or 0)
        found["policy"] = {**release["policy"], "on_demand": terms}
    found["policy_id"] = short_hash(_only(found, _IN_POLICY_ID), 12)
    return found


def render(host: HostPlan, model: ModelPlan, architecture: str, kind: str, lock: Lock) -> Release:
    """Render a model's release for one host. Its secrets travel apart."""
    image = _image(model, architecture, lock)
    hidden, weights = secrets(host, model), weights_of(model, lock)
    release = Release(
        id="",
        policy_id="",
        name=model.name,
        slug=model.slug,
        aliases=model.names[1:],
        hardware=kind,
        engine=model.engine_name,
        model=model.merged.values["model"],
        task=model.task,
        image=image,
        weights=weights,
        argv=model.argv(lock),
        env={name: value for name, value in model.env.items() if name not in hidden},
        key_variable=model.engine.key_variable,
        # Over all of the environment, so that moving a value into the vault changes no release.
        secret_version=slow_hash(canonical(model.env | hidden))[:16],
        port=model.port,
        files=model.files,
        devices=host.devices(model),
        docker_options=list(model.engine.docker_options),
        data_dir=host.settings.data_dir,
        memory=_memory(host, model, weights),
        policy=_policy(model),
        hosts=[],
    )
    _add_optional_parts(release, model, lock)
    _add_members(release, model, lock)
    release["id"] = short_hash([image["digest"], _only(release, _IN_ID)], 12)
    return with_terms(release, host, model)
