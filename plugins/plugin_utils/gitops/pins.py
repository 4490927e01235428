"""Puts back, in the clone's lock file, the images that hosts have given up."""

from pathlib import Path

from ...module_utils.contract.release import lineage
from ..planning import lockfile, made
from ..runs.status import HostStatus


def put_back(folder: Path, hosts: dict[str, HostStatus]) -> list[str]:
    """Pin again the images to which hosts went back by themselves, and say which and why."""
    lock, reasons = lockfile.load(folder), []
    for name, host in hosts.items():
        for model, each in host["models"].items():
            found, architecture = each.get("fell_back"), host.get("architecture")
            if not (found and architecture and (image := found["image"])):
                continue
            for step in lineage(image):
                lock.images.setdefault(step["name"], {})[architecture] = made.pin_of(step)
            reasons.append(f"{name} went back from {model} {found['release']}: {found['why']}")
    if reasons:
        lockfile.save(folder, lock.text())
    return reasons
