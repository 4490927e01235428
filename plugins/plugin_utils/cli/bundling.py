"""Downloads a fleet's images and weights into an offline bundle."""

import sys
import time
from pathlib import Path

from ...module_utils.contract.errors import HostError
from ...module_utils.contract.fetching import CacheItem
from ...module_utils.contract.units import size
from ...module_utils.download import image, model
from ...module_utils.download.sources import Reporter
from ..planning import hardware
from ..planning.fleet import FleetPlan, HostPlan
from ..planning.pins import ARCHITECTURES
from ..runs import requests, supply
from ..tables import printable
from .fleet_plan import Planned


class _Progress:
    """Prints a line of progress at most every few seconds."""

    def __init__(self) -> None:
        self.said_at = 0.0

    def say(self, text: str) -> None:
        if time.monotonic() - self.said_at > 5:
            self.said_at = time.monotonic()
            print(printable(text), file=sys.stderr)


def _architectures(host: HostPlan, planned: Planned) -> list[str]:
    """Return a host's architecture, or all if that is unknown."""
    if host.name in planned.seen and (seen := planned.seen[host.name]["architecture"]):
        return [seen]
    known = hardware.record(host.hardware)["architecture"]
    return [known] if known and not host.assumed else list(ARCHITECTURES)


def _gaps(host: HostPlan, plan: FleetPlan, architectures: list[str]) -> list[str]:
    """Say which of a host's images the bundle will lack. Raises if a model's files cannot be chosen."""
    found = []
    for each in [each for each in host.models.values() if each.engine.is_managed]:
        each.argv(plan.lock)
        if each.image_from or each.patches:
            found.append(f"{each.image_key} is made within the fleet, so it is not in the bundle")
        if each.image_from:
            continue
        pinned = plan.lock.images.get(each.image.key, {})
        found += [
            f"{each.image.key} has no pin for {kind}, so the bundle lacks that"
            for kind in architectures
            if kind not in pinned
        ]
    return found


def _copy(item: CacheItem, host: HostPlan, plan: FleetPlan, store: Path, reporter: Reporter) -> None:
    request = requests.download(host, [item] if "digest" in item else [], plan.folder)
    # The variable names a folder on a host, and not on this machine.
    request["bundle"] = None
    if "digest" in item:
        image.copy(item, store, request, reporter)
    else:
        model.copy(item, store, request, reporter)


def download(planned: Planned, folder: Path, architectures: list[str] | None) -> int:
    """Fill a folder with all that the planned hosts need, for these architectures or else for their own."""
    plan, store, reporter = planned.plan, folder / "blobs", Reporter(_Progress().say)
    done: set[str] = set()
    gaps = []
    try:
        for host in (plan.hosts[name] for name in planned.hosts):
            kinds = architectures or _architectures(host, planned)
            gaps += _gaps(host, plan, kinds)
            for key, item in supply.items(plan, {host.name: kinds}).items():
                if key not in done:
                    done.add(key)
                    _copy(item, host, plan, store, reporter)
    except (HostError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 1
    for warning in dict.fromkeys([*reporter.warnings, *gaps]):
        print(printable(f"warning: {warning}"), file=sys.stderr)
    total = size(sum(path.stat().st_size for path in store.glob("*")))
    print(f"{folder} holds {total}. Copy it to the fleet's cache, and set sparkfleet_bundle to its path.")
    return 0
