"""Puts back, in the clone's lock file, the images that hosts have given up."""

from pathlib import Path

from ..planning import lockfile
from ..planning.lockfile import ImagePin
from ..runs.status import HostStatus


def put_back(folder: Path, hosts: dict[str, HostStatus]) -> list[str]:
    """Pin again the images to which hosts went back by themselves, and say which and why."""
    lock, reasons = lockfile.load(folder), []
    for name, host in hosts.items():
        for model, each in host["models"].items():
            found, architecture = each.get("fell_back"), host.get("architecture")
            if not (found and architecture and (image := found["image"])):
                continue
            pin = ImagePin(digest=image["digest"], size=image["size"], created=image["created"], cuda=image["cuda"])
            lock.images.setdefault(image["name"], {})[architecture] = pin
            reasons.append(f"{name} went back from {model} {found['release']}: {found['why']}")
    if reasons:
        lockfile.save(folder, lock.text())
    return reasons
