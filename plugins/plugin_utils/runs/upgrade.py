"""Decides which pins of an upgrade reach the lock file: those that a host has tried."""

from collections.abc import Iterable
from pathlib import Path

from ...module_utils.contract.release import lineage
from ...module_utils.contract.words import FreeForm
from ..findings import Findings
from ..planning import lockfile
from ..planning.catalog import Catalog
from ..planning.fleet import FleetPlan, plan_host
from ..planning.lockfile import Lock
from .documents import Upgrade
from .state import Run
from .terms import Phase


def propose(plan: FleetPlan, variables: dict[str, FreeForm], taking_part: list[str]) -> Upgrade:
    """Describe a plan's new pins, and who is there to try them."""
    # A catalog copies into its lock each recipe and each engine's defaults that it is asked for.
    used = Catalog(plan.folder, Lock())
    for name in taking_part:
        plan_host(name, variables[name], plan.hosts[name].hardware, used, Findings())
    others = [model for name, host in plan.hosts.items() if name not in taking_part for model in host.models.values()]
    return Upgrade(
        lock=plan.lock.model_dump(mode="json"),
        shared_images=sorted({key for model in others for key in (model.base_key, model.image_key)}),
        recipes=list(used.lock.recipes),
        engines=list(used.lock.engines),
    )


def keep_untried(old: Lock, upgrade: Upgrade, tried: set[str], failed: set[str]) -> tuple[Lock, list[str]]:
    """Return the proposed lock with the old pins that have to stay, and those pins' names.

    `tried` has the digests that hosts now run, and `failed` those that a host was to run and does not. An architecture
    that no host has moves with the others, because registries delete old nightlies.
    """
    new, kept = Lock.model_validate(upgrade["lock"]), []
    for image, old_pins in old.images.items():
        pins = new.images.setdefault(image, {})
        for architecture, old_pin in old_pins.items():
            digest = pins[architecture].digest if architecture in pins else ""
            is_needed = image in upgrade["shared_images"] or digest in failed
            if is_needed and digest not in (old_pin.digest, *tried):
                pins[architecture] = old_pin
                kept.append(f"{image} for {architecture}")
    for kind, before, after, used in (
        ("the recipe", old.recipes, new.recipes, upgrade["recipes"]),
        ("the defaults of", old.engines, new.engines, upgrade["engines"]),
    ):
        for name in before:
            if name not in used and after.get(name, before[name]) != before[name]:
                after[name] = before[name]
                kept.append(f"{kind} {name}")
    return new, kept


def _digests(run: Run, hosts: Iterable[str]) -> set[str]:
    """Collect the images that these hosts are to run. A paused host is to run none."""
    work = [run.work[host] for host in hosts]
    releases = [release for own in work if not own["paused"] for release in own["releases"]]
    return {image["digest"] for release in releases for image in lineage(release["image"])}


def settle(run: Run) -> str:
    """Write an upgrade's pins if its canaries passed, and say what happened. Where nothing served, all are canaries."""
    upgrade, order = run.upgrade.get(), run.order.read()
    if not upgrade:
        return "Everything is already pinned to the newest version."
    switching = {host for wave in order["phases"][Phase.SWITCH] for host in wave}
    passed = set(run.switched.hosts()) - set(run.failed_hooks.hosts())
    if not passed.issuperset(order["canaries"] or switching):
        return f"The upgrade was not kept: {lockfile.NAME} is unchanged, and site.yml brings every host back to it."
    behind, folder = switching - passed, Path(run.fleet["folder"])
    old = lockfile.load(folder)
    new, kept = keep_untried(old, upgrade, _digests(run, set(run.fleet["hosts"]) - behind), _digests(run, behind))
    news = f"{lockfile.NAME} is unchanged."
    if new != old:
        lockfile.save(folder, new.text())
        news = f"The canaries passed, and {lockfile.NAME} has the new pins. Commit it."
    if kept:
        news += f"\nThese pins stay, because no host in this run passed with the new ones: {', '.join(kept)}."
    return news
