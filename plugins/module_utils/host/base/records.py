"""What a host remembers: its releases, which of them are good, and who deployed them. See docs/reference/formats.md."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ...contract import paths
from ...contract.errors import HostError
from ...contract.release import Release
from ...contract.state import Event, HistoryEntry, HostState, Ledger, empty_state
from ...contract.units import now
from ...contract.words import FreeForm
from . import store
from .disk import LocalDisk
from .store import FORMAT, Store

if TYPE_CHECKING:
    from .platform import Disk

STATE = "state.json"
# The events whose detail names the whole last good set.
_COMMITS = (Event.DEPLOYED, Event.REPAIRED, Event.ROLLED_BACK, Event.STARTED, Event.FELL_BACK)


def load(path: Path) -> FreeForm:
    """Read a record that a run can make again, for the caller to give a type. It is empty if missing or damaged."""
    return store.parse(LocalDisk().read(path), path) or {}


def public(release: Release) -> Release:
    """Return a release as it may leave the host: without its secrets."""
    copy = release.copy()
    copy.pop("secrets", None)
    return copy


def release_name(release_id: str) -> str:
    return f"releases/{release_id}.json"


class Records:
    def __init__(self, disk: Disk | None = None) -> None:
        self.disk: Disk = disk or LocalDisk()
        self.store = Store(self.disk)

    def state(self) -> HostState:
        stored = self.store.load(STATE)
        if stored is None and self.store.is_damaged(STATE):
            return self._state_from_history()
        return cast(HostState, {**empty_state(), **(stored or {})})

    def _state_from_history(self) -> HostState:
        """Rebuild what can be known of a lost state: the set that the last commit named."""
        state = empty_state()
        for entry in [each for each in self.history(1000) if each["event"] in _COMMITS][-1:]:
            named = entry["detail"].partition(";")[0]
            for release in filter(None, map(self.find_release, self.release_ids())):
                if f"{release['name']} {release['id']}" in named:
                    state["last_good"][release["name"]] = release["id"]
        return state

    def save_state(self, state: HostState, may_wait: bool = False) -> None:
        """Write the state. It `may_wait` in memory for a full disk only if a boot can do without the change."""
        self.store.save(STATE, state, may_wait, spare=not state["attempt"])

    def _names_in(self, folder: str) -> list[str]:
        return [name.removesuffix(".json") for name in self.disk.names(paths.STATE / folder) if name.endswith(".json")]

    def release_ids(self) -> list[str]:
        return self._names_in("releases")

    def names(self) -> list[str]:
        """List the state, the releases and the ledgers, as the store names them."""
        ledgers = [f"servers/{slug}.json" for slug in self._names_in("servers")]
        return [STATE, *map(release_name, self.release_ids()), *ledgers]

    def find_release(self, release_id: str) -> Release | None:
        stored = self.store.load(release_name(release_id))
        if stored:
            del stored["format"]
        return cast("Release | None", stored)

    def release(self, release_id: str) -> Release:
        if found := self.find_release(release_id):
            return found
        path = paths.STATE / release_name(release_id)
        raise HostError(f"the release record {path} is missing or damaged. Run site.yml to write it again.")

    def releases(self, ids: dict[str, str]) -> dict[str, Release]:
        """Return those of these releases that have a record. `damage` names the others."""
        found = {name: self.find_release(release_id) for name, release_id in ids.items()}
        return {name: release for name, release in found.items() if release}

    def save_release(self, release: Release) -> None:
        self.store.save(release_name(release["id"]), release, spare=True)

    def forget_release(self, release_id: str) -> None:
        self.store.remove(release_name(release_id))

    def failure_log(self, release_id: str) -> str:
        return self.disk.read(paths.STATE / f"logs/{release_id}.log") or ""

    def save_failure_log(self, release_id: str, log: str) -> None:
        self.disk.write(paths.STATE / f"logs/{release_id}.log", log + "\n")

    def ledger(self, slug: str) -> Ledger:
        fresh = Ledger(
            strikes=0,
            restarts=0,
            incident=None,
            starting="",
            endangered=False,
            retry_at=0,
            retries=0,
            start_seconds=0,
            failed_at=0,
            service={},
        )
        return cast(Ledger, {**fresh, **(self.store.load(f"servers/{slug}.json") or {})})

    def save_ledger(self, slug: str, ledger: Ledger) -> None:
        # A server has to start on a full disk too.
        self.store.save(f"servers/{slug}.json", ledger, may_wait=True)

    def note(self, event: Event, by: str, detail: str, changes: list[str] | None = None) -> None:
        """Add an entry to the history."""
        entry = HistoryEntry(at=now(), event=event, by=by, detail=detail)
        if changes:
            entry["changes"] = changes
        line = json.dumps({"format": FORMAT, **entry}) + "\n"
        try:
            self.disk.append(paths.STATE / "history.jsonl", line)
        except OSError:
            self.disk.append(paths.RUN / "history.jsonl", line)

    def _history_lines(self) -> list[str]:
        texts = [self.disk.read(folder / "history.jsonl") for folder in (paths.STATE, paths.RUN)]
        return [line for text in texts if text for line in text.splitlines()]

    def history(self, limit: int) -> list[HistoryEntry]:
        entries = []
        for line in self._history_lines()[-limit:]:
            # A write that was cut short leaves its beginning in front of the next entry.
            if entry := store.parse(line[line.rfind('{"format"') :], paths.STATE / "history.jsonl"):
                entries.append(cast(HistoryEntry, entry))
        return entries

    def ends_with_rollback(self) -> bool:
        """Say whether the last change of releases was a rollback."""
        events = [each["event"] for each in self.history(1000) if each["event"] in (Event.DEPLOYED, Event.ROLLED_BACK)]
        return events[-1:] == [Event.ROLLED_BACK]

    def tidy_history(self, kept: int) -> None:
        """Cut the history to its latest entries once it has twice as many, and save those that wait in memory."""
        lines = self._history_lines()
        if len(lines) > 2 * kept or self.disk.read(paths.RUN / "history.jsonl"):
            self.disk.write(paths.STATE / "history.jsonl", "".join(f"{line}\n" for line in lines[-kept:]))
            self.disk.remove(paths.RUN / "history.jsonl")

    def damage(self, state: HostState) -> list[str]:
        """Say what is wrong with the records, and what follows from it."""
        found = [
            f"{paths.STATE / name} is damaged, and the host goes by what else it knows"
            for name in self.names()
            if self.store.is_damaged(name)
        ]
        for ids, effect in ((state["last_good"], "site.yml writes it again"), (state["previous"], "no rollback")):
            lost = [name for name in ids if not self.find_release(ids[name])]
            found += [f"the record of {name} {ids[name]} is lost: {effect}" for name in lost]
        if self.store.waiting():
            found.append(f"the disk of {paths.STATE} takes no writes, so its latest records are only in memory")
        return found
