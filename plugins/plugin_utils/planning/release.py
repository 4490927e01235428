"""Renders a release: everything that decides what a server does, with an id that is a hash of that alone."""

from ...module_utils.contract.legacy import Doc
from ..engines.base import Source
from ..findings import BadInput
from ..kit import canonical, short_hash, slow_hash
from . import hardware
from .fleet import HostPlan
from .lockfile import Lock
from .model import ModelPlan
from .schema import Timeouts, Watchdog

_NO_IMAGE = {"name": "", "digest": "", "size": 0, "created": "", "cuda": ""}


def secrets(host: HostPlan, model: ModelPlan) -> dict[str, str]:
    given = host.settings.api_key if model.engine.is_managed else None
    return model.secret_env | ({model.engine.key_variable: given} if given else {})


def weights_of(model: ModelPlan, lock: Lock, source: Source | None = None) -> Doc:
    source = source or model.source
    if not source.repository:
        return {"path": source.path} if source.path else {}
    commit = lock.models[source.pin_key].commit
    pinned: Doc = {"repository": source.repository, "commit": commit}
    pinned |= {"in_library": True} if source.in_library else {}
    files = [file.model_dump() for file in model.weights(lock, source)]
    return {**pinned, "id": short_hash([pinned, files], 16), "files": files, **model.engine.mount(source, commit)}


def _image(model: ModelPlan, architecture: str, lock: Lock) -> Doc:
    if not model.engine.is_managed:
        return _NO_IMAGE
    pins = lock.images[model.image.key]
    if architecture not in pins:
        raise BadInput(
            f"the image {model.image.key} is built for {', '.join(pins) or 'other systems'}, and this host is "
            f"{architecture}. Choose an image for it."
        )
    return {"name": model.image.key, **pins[architecture].model_dump()}


def _optional(model: ModelPlan, lock: Lock, weights: Doc) -> Doc:
    """Left out where empty, so that a new kind of part changes the id of no release without it."""
    parts: Doc = {
        "companions": [weights_of(model, lock, source) for source in model.companions.values()],
        "mounts": model.merged.values.get("mounts"),
        "traits": dict(model.engine.traits),
        # These engines do not have them in their command.
        "names": [*model.names, model.port] if model.engine.traits else None,
    }
    if members := model.members:
        digests = {name: pin.digest for name, pin in lock.images[model.image.key].items()}
        group = short_hash([model.name, members.shared[1:], members.addresses, digests, weights, parts], 12)
        parts["members"] = {"group": group, "rank": members.rank, "addresses": members.addresses}
    return {key: value for key, value in parts.items() if value}


def render(host: HostPlan, model: ModelPlan, architecture: str, kind: str, lock: Lock) -> Doc:
    """Without its secrets, which travel apart."""
    image, merged = _image(model, architecture, lock), model.merged
    hidden, weights = secrets(host, model), weights_of(model, lock)
    deciding: Doc = {
        "argv": model.argv(lock),
        "weights": weights,
        "files": model.files,
        "devices": host.devices(model),
        "docker_options": list(model.engine.docker_options),
        # Over all of the environment, so that moving a value into the vault changes no release.
        "secret_version": slow_hash(canonical(model.env | hidden))[:16],
        **_optional(model, lock, weights),
    }
    weight_bytes = sum(file["size"] for file in weights.get("files", [])) // model.node_count
    need = model.engine.memory(merged.args, weight_bytes, bool(deciding["devices"]))
    need["cards"] //= model.node_count
    # Hosts must be told when any of this changes, but it restarts nothing.
    around = {
        "task": model.task,
        "data_dir": host.settings.data_dir,
        "memory": {**need, "unified": hardware.record(host.hardware)["unified"]},
        "policy": {
            "checks": merged.checks,
            "timeouts": {name: float(value) for name, value in Timeouts(**merged.timeouts)},
            "watchdog": dict(Watchdog(**merged.watchdog)),
        },
    }
    return {
        "id": short_hash([image["digest"], deciding], 12),
        "policy_id": short_hash(around, 12),
        "name": model.name,
        "slug": model.slug,
        "aliases": model.names[1:],
        "hardware": kind,
        "engine": model.engine_name,
        "model": merged.values["model"],
        "image": image,
        "port": model.port,
        "env": {name: value for name, value in model.env.items() if name not in hidden},
        "key_variable": model.engine.key_variable,
        "hosts": model.members.hosts if model.members else [],
        **deciding,
        **around,
    }
