"""Puts into words what hosts have done since their rollout: probation, falls back, and their own events."""

from typing import TypedDict

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.release import Image, Release
from ...module_utils.contract.state import HistoryEntry, is_proven
from ...module_utils.contract.units import GIB, duration, size

EVENTS_SHOWN = 5
# With less, writes are about to fail.
_FULL_DISK = GIB
# With the image, these decide a release's id.
_OTHER_PARTS = ("argv", "weights", "companions", "files", "devices", "mounts", "secret_version", "docker_options")


class ProbationStatus(TypedDict):
    served_seconds: float
    hours: float
    failures: int


class FellBack(TypedDict):
    """The inventory wants a release that this host has given up."""

    release: str
    why: str
    # The pin that brings back what the host serves; None if more than the image differs.
    image: Image | None


def probation(model: str, facts: Facts, hours: float) -> ProbationStatus | None:
    server = facts["servers"].get(model)
    if not server or is_proven(facts["state"], model):
        return None
    return ProbationStatus(served_seconds=round(server["served_seconds"]), hours=hours, failures=server["failures"])


def describe_probation(status: ProbationStatus) -> str:
    failed = ", failed once" if status["failures"] == 1 else ""
    return f"on probation, {duration(status['served_seconds'])} of {duration(status['hours'] * 3600)}{failed}"


def fell_back(wanted: Release, facts: Facts) -> FellBack | None:
    entry, server = facts["state"]["quarantine"].get(wanted["id"]), facts["servers"].get(wanted["name"])
    if not entry or "fell_back_to" not in entry:
        return None
    image = None
    if server and server["release"]["image"]["name"] == wanted["image"]["name"]:
        is_rest_same = all(server["release"].get(part) == wanted.get(part) for part in _OTHER_PARTS)
        image = server["release"]["image"] if is_rest_same else None
    return FellBack(release=wanted["id"], why=entry["why"], image=image)


def advice(found: FellBack) -> str:
    """Say what happened to a release that the inventory still wants, and what to do."""
    fix = "Take back the change to the inventory or the lock file that brought it"
    if found["image"]:
        fix = "Take back the last change to sparkfleet.lock, or run `sparkfleet upgrade` once there is a newer image"
    return (
        f"the host went back by itself from {found['release']}, which is quarantined: {found['why']}.\n"
        f"{fix}. `sparkfleet logs --failed` shows its log"
    )


def full_disks(facts: Facts, data_dir: str) -> list[str]:
    """Say which disk is full, if one is. The two are often the same, so only the first is named."""
    disks = {f"the disk of {data_dir}": facts["free"], "Docker's disk": facts["docker"]["free"]}
    return [f"{disk} is full, with {size(free)} free" for disk, free in disks.items() if free < _FULL_DISK][:1]


def ailments(facts: Facts, data_dir: str) -> list[str]:
    """List what is wrong with a host's disks and records."""
    full = full_disks(facts, data_dir)
    return [f"{each}. Make room: `sparkfleet prune` removes old images and weights" for each in full] + facts["damage"]


def latest_events(facts: Facts) -> list[HistoryEntry]:
    return facts["events"][-EVENTS_SHOWN:]
