"""Asks registries and hubs for what the lock file lacks. Nothing is imported or contacted if it lacks nothing."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..engines import ENGINES
from ..engines.base import Source
from ..findings import BadInput, Findings
from . import pin_process
from .lockfile import ImagePin, Lock, ModelPin
from .model import ModelPlan
from .pin_process import PinKind, Question
from .plans import FleetPlan
from .references import Image
from .schema import Registry, Settings

ARCHITECTURES = ("amd64", "arm64")
# The variables that resolving a pin reads. It inherits the environment, for HF_TOKEN, HF_ENDPOINT and proxies.
_SOURCE_SETTINGS = {"registries", "hf_endpoint", "hf_token", "ollama_registry"}


def sources(image: Image, settings: Settings) -> list[tuple[Image, Registry]]:
    """List where to look for an image, in order: its registry's mirrors, then the registry."""
    mirrors = settings.registries.get(image.registry, Registry()).mirrors
    return [
        (place, settings.registries.get(place.registry, Registry())) for place in [*map(image.through, mirrors), image]
    ]


def pin_image(image: Image, settings: Settings, folder: Path) -> dict[str, ImagePin]:
    from . import image_pins

    return image_pins.pin(image.key, sources(image, settings), folder, ARCHITECTURES)


@dataclass
class _Wanted:
    """A pin to resolve, and the findings of each model that needs it."""

    question: Question
    needed_by: list[Findings] = field(default_factory=list)


def _subjects(model: ModelPlan) -> dict[tuple[PinKind, str], Image | Source]:
    """Return all that a model needs pinned, by its section and key in the lock file."""
    subjects: dict[tuple[PinKind, str], Image | Source] = {}
    if model.engine.is_managed and not model.image_from:
        subjects[PinKind.IMAGES, model.image.key] = model.image
    for source in model.downloads:
        subjects[PinKind.MODELS, source.pin_key] = source
    return subjects


def _wanted(
    plan: FleetPlan, hosts: Iterable[str], findings: Findings, renew: Iterable[str]
) -> dict[tuple[PinKind, str], _Wanted]:
    """Find the pins to resolve. Each is asked for once, with the settings of the first host that needs it."""
    pinned = {PinKind.IMAGES: set(plan.lock.images), PinKind.MODELS: set(plan.lock.models)}
    wanted: dict[tuple[PinKind, str], _Wanted] = {}
    for host in (plan.hosts[name] for name in hosts):
        for model in host.models.values():
            for (kind, key), subject in _subjects(model).items():
                if key not in pinned[kind] or kind in renew:
                    settings = host.settings.model_dump(include=_SOURCE_SETTINGS)
                    question = Question(kind=kind, subject=asdict(subject), settings=settings)
                    wanted.setdefault((kind, key), _Wanted(question))
                    wanted[kind, key].needed_by.append(findings.about(host.name, model.name))
    return wanted


def _spanning_gpus(plan: FleetPlan) -> set[str]:
    models = [model for host in plan.hosts.values() for model in host.models.values()]
    return {model.pin_key for model in models if model.engine.ranks(model.merged.args) > 1}


def _keep_model(lock: Lock, key: str, pin: ModelPin) -> None:
    """Store a model's pin, with the choice of one weight format where its files leave a choice."""
    names, before = [file.path for file in pin.files], lock.models.get(key)
    if before and before.commit == pin.commit:
        # An upgrade that finds nothing new must restart nothing, nor lose what it could not read this time.
        pin.one_format, pin.geometry = before.one_format, pin.geometry or before.geometry
    elif any(engine.in_one_format(names, {}) != names for engine in ENGINES.values()):
        pin.one_format = True
    lock.models[key] = pin


def complete(plan: FleetPlan, hosts: Iterable[str], findings: Findings, renew: Iterable[str] = ()) -> None:
    """Add the missing pins of these hosts' models. `renew` names the kinds of pin to move: images, models."""
    if not (wanted := _wanted(plan, hosts, findings, renew)):
        return
    try:
        answers = pin_process.ask([each.question for each in wanted.values()], plan.folder)
    except BadInput as error:
        findings.error(str(error))
        return
    for (kind, key), answer in zip(wanted, answers, strict=True):
        for about in wanted[kind, key].needed_by:
            for warning in answer["warnings"]:
                about.warn(warning)
            if answer["error"]:
                about.error(answer["error"])
        if answer["error"]:
            continue
        if kind == PinKind.IMAGES:
            plan.lock.images[key] = {name: ImagePin.model_validate(pin) for name, pin in answer["pin"].items()}
        else:
            pin = ModelPin.model_validate(answer["pin"])
            pin.heads = pin.heads if key in _spanning_gpus(plan) else None
            _keep_model(plan.lock, key, pin)
