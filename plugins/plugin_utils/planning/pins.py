"""Asks registries and hubs for what the lock file lacks. Nothing is imported or contacted if it lacks nothing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..findings import BadInput, Findings
from .fleet import FleetPlan
from .lockfile import ImagePin
from .model_pins import pin_model
from .references import Image
from .schema import Registry, Settings

ARCHITECTURES = ("amd64", "arm64")


def sources(image: Image, settings: Settings) -> list[tuple[Image, Registry]]:
    """Where to look for an image, in order: its registry's mirrors, then the registry."""
    mirrors = settings.registries.get(image.registry, Registry()).mirrors
    return [
        (place, settings.registries.get(place.registry, Registry())) for place in [*map(image.through, mirrors), image]
    ]


def pin_image(image: Image, settings: Settings, folder: Path) -> dict[str, ImagePin]:
    from . import image_pins

    return image_pins.pin(image.key, sources(image, settings), folder, ARCHITECTURES)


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
