"""Where hosts get images and weights from, and what the fleet's cache has to fetch for them."""

import contextlib
import ipaddress
from collections.abc import Iterable, Mapping

from ...module_utils.contract.facts import Address, Facts
from ...module_utils.contract.fetching import CacheImage, CacheItem, CacheWeights, Pinned
from ...module_utils.contract.release import Release, Weights, all_weights, lineage
from ..findings import BadInput
from ..planning import release
from ..planning.lockfile import Lock
from ..planning.model import ModelPlan
from ..planning.plans import FleetPlan
from ..prepare.common import architecture
from . import publishers
from .documents import Work
from .state import Run


def _items_of(model: ModelPlan, lock: Lock, architectures: Iterable[str]) -> dict[str, CacheItem]:
    found: dict[str, CacheItem] = {}
    # An image that the fleet made travels from a host that holds it.
    pins = {} if model.image_from else lock.images.get(model.image.key, {})
    for pin in (pins[each] for each in architectures if each in pins):
        found[pin.digest] = CacheImage(
            name=model.image.key, digest=pin.digest, size=pin.size, created=pin.created, cuda=pin.cuda, awaited=False
        )
    for source in model.downloads:
        if source.pin_key in lock.models:
            # A file that cannot be chosen is reported with the host's release.
            with contextlib.suppress(BadInput):
                weights: CacheWeights = {**release.weights_of(model, lock, source), "awaited": False}
                found[weights["id"]] = weights
    return found


def items(plan: FleetPlan, architectures: Mapping[str, Iterable[str]]) -> dict[str, CacheItem]:
    """Collect these hosts' pinned images, by digest, and their weights, by id."""
    found: dict[str, CacheItem] = {}
    for name, kinds in architectures.items():
        for model in plan.hosts[name].models.values():
            found |= _items_of(model, plan.lock, kinds)
    return found


def _blobs(item: CacheItem) -> set[str]:
    """Name the blobs whose presence shows that the cache has an item."""
    if "digest" in item:
        return {item["digest"].removeprefix("sha256:")}
    return {file["hash"] for file in item["files"]}


def _releases_for(job: str, own: Work) -> list[Release]:
    return [each for each in own["releases"] if each["id"] in own["jobs"].get(job, [])]


def _weights_to_fetch(own: Work) -> list[Weights]:
    return [part for each in _releases_for("weights", own) for part in all_weights(each) if "id" in part]


def _awaited(work: Iterable[Work]) -> set[str]:
    """Collect the digests of the images, and the ids of the weights, that hosts are about to fetch."""
    awaited = set()
    for own in work:
        awaited |= {image["digest"] for each in _releases_for("pull", own) for image in lineage(each["image"])}
        awaited |= {part["id"] for part in _weights_to_fetch(own)}
    return awaited


def to_fill(plan: FleetPlan, facts: dict[str, Facts], work: dict[str, Work]) -> dict[str, list[CacheItem]]:
    """List what the cache lacks, and what a host is about to fetch from it: that has its hashes checked first."""
    awaited, found = _awaited(work.values()), dict[str, list[CacheItem]]()
    for name in [name for name in facts if plan.hosts[name].is_cache]:
        also, stored = plan.hosts[name].settings.cache_architectures, set(facts[name]["blobs"])
        kinds = {host: [architecture(each), *also] for host, each in facts.items()}
        for key, item in items(plan, kinds).items():
            item["awaited"] = key in awaited
            if item["awaited"] or _blobs(item) - stored:
                found.setdefault(name, []).append(item)
    return found


def shared_links(own: list[Address], theirs: list[Address]) -> list[str]:
    """List their addresses on networks that we are on too, the fastest first."""
    speeds = {}
    for near in own:
        for far in theirs:
            here, there = ipaddress.ip_interface(near["address"]), ipaddress.ip_interface(far["address"])
            if there.ip in here.network and there.ip != here.ip:
                speeds[str(there.ip)] = min(near["speed"], far["speed"])
    return sorted(speeds, key=lambda address: -speeds[address])


def peers(run: Run, host: str) -> list[str]:
    """List the URLs at which a host may reach the fleet's cache, the fastest first."""
    caches = [name for name, each in publishers.network_of(run).hosts.items() if each["cache_port"] and name != host]
    return urls_of(run, caches[0], host) if caches else []


def urls_of(run: Run, giver: str, host: str) -> list[str]:
    """List the URLs at which a host may reach another's blobs, the fastest first."""
    network, theirs = publishers.network_of(run), run.facts.get(giver)
    direct = shared_links(run.facts[host]["links"], theirs["links"]) if theirs else []
    places = [f"[{each}]" if ":" in each else each for each in dict.fromkeys([*direct, network.address(giver)])]
    return [f"http://{each}:{network.hosts[giver]['blob_port']}" for each in places]


def pins_in_use(plan: FleetPlan) -> list[str]:
    """Name the lock file's images and models that some host is to serve."""
    models = [model for host in plan.hosts.values() for model in host.models.values()]
    images = {key for model in models for key in (model.base_key, model.image_key)}
    return sorted(images | {each.pin_key for model in models for each in model.downloads})


def pinned(run: Run, *locks: Lock) -> Pinned:
    """Say what the cache keeps: the pins that the inventory uses or, while that is broken, all of them."""
    in_use = run.in_use.get()
    images = [pins for lock in locks for key, pins in lock.images.items() if in_use is None or key in in_use]
    models = [pin for lock in locks for key, pin in lock.models.items() if in_use is None or key in in_use]
    return Pinned(
        digests=[pin.digest for pins in images for pin in pins.values()],
        hashes=[file.hash for pin in models for file in pin.files],
    )


def with_running(pins: Pinned, fleet: Mapping[str, Facts]) -> Pinned:
    """Add the images that hosts run now. Their layers spare most of the next image's download."""
    releases = [server["release"] for facts in fleet.values() for server in facts["servers"].values()]
    running = [image["digest"] for each in releases for image in lineage(each["image"])]
    return Pinned(digests=[*pins["digests"], *filter(None, running)], hashes=pins["hashes"])


def download_size(own: Work, facts: Facts) -> int:
    """Count the bytes that a host would download, at most: layers that it has from another image count too."""
    images = {each["image"]["digest"]: each["image"]["size"] for each in _releases_for("pull", own)}
    files = {file["hash"]: file["size"] for part in _weights_to_fetch(own) for file in part["files"]}
    return sum(images.values()) + sum(size for name, size in files.items() if name not in facts["blobs"])
