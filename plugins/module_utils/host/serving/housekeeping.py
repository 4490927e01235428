"""Keeps a host's records whole and bounded, and watches its disks."""

from __future__ import annotations

from ...contract import paths
from ...contract.state import Event, HostState, kept_releases
from ...contract.units import GIB, size
from ..base.platform import Platform
from ..base.records import STATE, Records, release_name
from . import events

HISTORY_KEPT = 500
# A registry keeps a nightly for about two weeks, so older quarantines have nothing left to refuse.
QUARANTINES_KEPT = 20
LOW_DISK, ENOUGH_DISK = 5 * GIB, 10 * GIB


def _mend(records: Records, name: str) -> str:
    """Set a damaged record aside, put in its place what can be known, and say what was done."""
    known = records.state() if name == STATE else records.store.load(name)
    place = records.store.set_aside(name)
    if known:
        records.store.save(name, known)
        outcome = "has been rebuilt"
    else:
        records.store.remove(name)
        outcome = "could not be rebuilt; site.yml writes it again if it is needed"
    return f"{paths.STATE / name} was damaged, and {outcome}. The damaged file is now {place}"


def _bound_quarantine(records: Records, state: HostState) -> None:
    if len(state["quarantine"]) > QUARANTINES_KEPT:
        state["quarantine"] = dict(list(state["quarantine"].items())[-QUARANTINES_KEPT:])
        records.save_state(state)
    for name in records.disk.names(paths.STATE / "logs"):
        if name.removesuffix(".log") not in state["quarantine"]:
            records.disk.remove(paths.STATE / f"logs/{name}")


def tidy(platform: Platform) -> None:
    """Mend, save and bound the records. The caller holds the switch lock, and there is no open attempt."""
    records = Records(platform)
    records.store.flush()
    for name in filter(records.store.is_damaged, records.names()):
        events.tell(platform, Event.DAMAGED, name, _mend(records, name))
    state, folders = records.state(), events.settings(platform)["folders"]
    for name in (STATE, *map(release_name, kept_releases(state))):
        records.store.ensure_spare(name)
    for release_id in set(records.release_ids()) - kept_releases(state):
        # Pruning learns from these where an earlier data folder was.
        if (release := records.find_release(release_id)) and release["data_dir"] in folders:
            records.forget_release(release_id)
    _bound_quarantine(records, state)
    records.tidy_history(HISTORY_KEPT)


class DiskWatch:
    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self.low: set[str] = set()

    def look(self) -> None:
        """Tell when a disk has become nearly full, and when it has room again."""
        for folder in dict.fromkeys([str(paths.STATE), *events.settings(self.platform)["folders"]]):
            free = self.platform.free_bytes(folder)
            if free < LOW_DISK and folder not in self.low:
                self.low.add(folder)
                text = f"the disk of {folder} has {size(free)} free. `sparkfleet prune` removes old images and weights"
                events.tell(self.platform, Event.LOW_DISK, "", text)
            elif free > ENOUGH_DISK and folder in self.low:
                self.low.remove(folder)
                events.tell(self.platform, Event.DISK_FREED, "", f"the disk of {folder} has {size(free)} free again")
