"""What `sparkfleet plan` shows of each host and model: as a document, and as text."""

import shlex
from typing import NotRequired, TypedDict

from ..findings import BadInput, Findings
from ..fit import drawing
from ..planning.budget import Budget, Verdict
from ..planning.fleet import FleetPlan, HostPlan
from ..planning.lockfile import Lock
from ..planning.model import ModelPlan
from ..runs.status import HostStatus


class ShownModel(TypedDict):
    engine: str
    image: str
    # By architecture.
    digests: dict[str, str]
    model: str
    commit: str | None
    port: int
    devices: list[str]
    argv: list[str]
    env: dict[str, str]
    # The layer that set each value.
    sources: dict[str, str]
    nodes: list[str]
    fit: Budget


class ShownHost(TypedDict):
    hardware: str | None
    models: dict[str, ShownModel]
    # Only if the host answered.
    now: NotRequired[HostStatus]


def _model(host: HostPlan, model: ModelPlan, lock: Lock) -> ShownModel:
    pin = lock.models.get(model.pin_key)
    return {
        "engine": model.engine_name,
        "image": model.merged.values["image"],
        "digests": {architecture: each.digest for architecture, each in lock.images.get(model.image_key, {}).items()},
        "model": model.merged.values["model"],
        "commit": pin.commit if pin else None,
        "port": model.port,
        "devices": host.devices(model),
        "argv": model.argv(lock),
        "env": model.env | dict.fromkeys(model.secret_env, "***"),
        "sources": model.merged.sources,
        "nodes": model.members.hosts if model.members else [host.name],
        "fit": model.estimate or Budget(verdict=Verdict.UNKNOWN),
    }


def document(plan: FleetPlan, chosen: list[str], findings: Findings) -> dict[str, ShownHost]:
    """Describe the chosen hosts. A model whose command cannot be written is left out, with an error."""
    hosts: dict[str, ShownHost] = {}
    for host in (plan.hosts[name] for name in chosen):
        models = {}
        for name, model in host.models.items():
            try:
                models[name] = _model(host, model, plan.lock)
            except BadInput as error:
                findings.about(host.name, name).error(str(error))
        hosts[host.name] = {"hardware": None if host.assumed else host.hardware, "models": models}
    return hosts


def _origins(model: ModelPlan, shown: ShownModel) -> list[tuple[str, str]]:
    """List the image, the model, the GPUs and the environment, each with its source."""
    sources = shown["sources"]
    pinned = ", ".join(f"{architecture} {digest[7:19]}" for architecture, digest in shown["digests"].items())
    commit = "" if model.source.path else f" ({(shown['commit'] or '')[:12] or 'not pinned yet'})"
    rows = [(f"image  {shown['image']} ({pinned or 'not pinned yet'})", sources["image"])]
    rows += [(f"from   {model.image_from}", sources["image_from"])] if model.image_from else []
    rows += [(f"patch  {each.path}", sources["patches"]) for each in model.patches]
    rows += [(f"model  {shown['model']}{commit}", sources["model"])]
    rows += [(f"gpu    {device}", sources.get("gpus", "default")) for device in shown["devices"]]
    rows += [(f"env    {name}={value}", sources.get(f"env.{name}", "port")) for name, value in shown["env"].items()]
    return rows


def _lines(model: ModelPlan, shown: ShownModel, lock: Lock) -> list[str]:
    if not model.engine.is_managed:
        return [f"  an external server at http://127.0.0.1:{model.port}/v1"]
    sources, flags, rows = shown["sources"], model.flags(lock), _origins(model, shown)
    rows += [(shlex.join(shown["argv"][: len(shown["argv"]) - sum(map(len, flags.values()))]), "")]
    rows += [(f"  {shlex.join(words)}", sources[f"args.{flag}"]) for flag, words in flags.items()]
    width = min(max(len(text) for text, source in rows if source), 72)
    rows += [(line, "") for line in drawing.lines(shown["fit"])]
    return [f"  {text:<{width}}  # {source}" if source else f"  {text}" for text, source in rows]


def text(plan: FleetPlan, hosts: dict[str, ShownHost]) -> str:
    """Write the plan for a terminal. Hosts with the same plan stand together."""
    blocks: dict[tuple[str, str], list[str]] = {}
    for name, host in hosts.items():
        hardware = host["hardware"] or "hardware not given: a run detects it"
        for model, shown in host["models"].items():
            body = "\n".join(_lines(plan.hosts[name].models[model], shown, plan.lock))
            blocks.setdefault((f"{model} ({hardware})", body), []).append(name)
    return "\n\n".join(f"{', '.join(names)}: {title}\n{body}" for (title, body), names in blocks.items())
