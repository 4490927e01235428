"""Where hosts get images and weights from, and what the fleet's cache has to fetch for them."""

import contextlib
import ipaddress
from collections.abc import Iterable

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.release import all_weights
from ..access.network import Network
from ..findings import BadInput
from ..planning import release
from ..planning.fleet import FleetPlan
from ..planning.lockfile import Lock
from ..prepare.common import ARCHITECTURES
from .state import Run


def items(plan: FleetPlan, architectures: dict[str, Iterable[str]]) -> dict[str, Doc]:
    """These hosts' pinned images, by digest, and weights, by id."""
    found: dict[str, Doc] = {}
    for name, kinds in architectures.items():
        for model in plan.hosts[name].models.values():
            pins = plan.lock.images.get(model.image.key, {})
            found |= {
                pins[each].digest: {"name": model.image.key, **pins[each].model_dump()}
                for each in kinds
                if each in pins
            }
            for source in [source for source in model.downloads if source.pin_key in plan.lock.models]:
                # A file that cannot be chosen is reported with the host's release.
                with contextlib.suppress(BadInput):
                    weights = release.weights_of(model, plan.lock, source)
                    found[weights["id"]] = weights
    return found


def _blobs(item: Doc) -> set[str]:
    return {item["digest"].removeprefix("sha256:")} if "digest" in item else {file["hash"] for file in item["files"]}


def to_fill(plan: FleetPlan, facts: dict[str, Doc], work: dict[str, Doc]) -> dict[str, list[Doc]]:
    """What the cache lacks, and what a host is about to fetch from it: that has its hashes checked first."""
    awaited = set()
    for own in work.values():
        for each in own["releases"]:
            awaited |= {each["image"]["digest"]} if each["id"] in own["jobs"].get("pull", []) else set()
            parts = all_weights(each) if each["id"] in own["jobs"].get("weights", []) else []
            awaited |= {part.get("id") for part in parts}
    found = {}
    for name in [name for name in facts if plan.hosts[name].is_cache]:
        also, stored = plan.hosts[name].settings.cache_architectures, set(facts[name]["blobs"])
        kinds = {host: [ARCHITECTURES.get(each["os"]["machine"], ""), *also] for host, each in facts.items()}
        wanted = items(plan, dict(kinds))
        found[name] = [
            {**item, "awaited": key in awaited}
            for key, item in wanted.items()
            if key in awaited or _blobs(item) - stored
        ]
    return {name: each for name, each in found.items() if each}


def shared_links(own: list[Doc], theirs: list[Doc]) -> list[str]:
    """Their addresses on networks that we are on too, the fastest first."""
    speeds = {}
    for near in own:
        for far in theirs:
            here, there = ipaddress.ip_interface(near["address"]), ipaddress.ip_interface(far["address"])
            if there.ip in here.network and there.ip != here.ip:
                speeds[str(there.ip)] = min(near["speed"], far["speed"])
    return sorted(speeds, key=lambda address: -speeds[address])


def peers(run: Run, host: str) -> list[str]:
    network = Network(run)
    for name, described in network.hosts.items():
        if described["cache_port"] and name != host:
            theirs = run.facts.get(name)
            direct = shared_links(run.facts[host]["links"], theirs["links"]) if theirs else []
            addresses = [
                f"[{each}]" if ":" in each else each for each in dict.fromkeys([*direct, network.address(name)])
            ]
            return [f"http://{each}:{described['cache_port']}" for each in addresses]
    return []


def pinned(lock: Lock) -> Doc:
    return {
        "digests": [pin.digest for pins in lock.images.values() for pin in pins.values()],
        "hashes": [file.hash for pin in lock.models.values() for file in pin.files],
    }


def download_size(own: Doc, facts: Doc) -> int:
    """At most: layers that the host has from another image are counted too."""
    chosen = {
        job: [each for each in own["releases"] if each["id"] in own["jobs"].get(job, [])] for job in ("pull", "weights")
    }
    sizes = {each["image"]["digest"]: each["image"]["size"] for each in chosen["pull"]}
    files = [file for each in chosen["weights"] for part in all_weights(each) for file in part.get("files", [])]
    return sum((sizes | {file["hash"]: file["size"] for file in files if file["hash"] not in facts["blobs"]}).values())
