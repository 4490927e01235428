"""What a host remembers: its releases, which of them are good, and who deployed them. See docs/formats.md."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ...contract import paths
from ...contract.errors import HostError
from ...contract.release import Release
from ...contract.state import Event, HistoryEntry, HostState, Ledger, empty_state
from ...contract.units import now
from ...contract.words import FreeForm
from . import system
from .disk import LocalDisk

if TYPE_CHECKING:
    from .platform import Disk

FORMAT = 1


def load(path: Path, disk: Disk | None = None) -> FreeForm:
    """Read a versioned record, for the caller to give a type. It is empty if there is no such file."""
    text = (disk or LocalDisk()).read(path)
    document = {} if text is None else system.parse(text, path)
    if document and document.get("format") != FORMAT:
        raise HostError(f"{path} has format {document.get('format')}, and this sparkfleet reads {FORMAT}. Upgrade it.")
    return document


def public(release: Release) -> Release:
    """Return a release as it may leave the host: without its secrets."""
    copy = release.copy()
    copy.pop("secrets", None)
    return copy


def _release_file(release_id: str) -> Path:
    return paths.STATE / f"releases/{release_id}.json"


class Records:
    def __init__(self, disk: Disk | None = None) -> None:
        self.disk: Disk = disk or LocalDisk()

    def _save(self, path: Path, document: Mapping[str, object]) -> None:
        self.disk.write(path, json.dumps({**document, "format": FORMAT}, indent=1) + "\n")

    def state(self) -> HostState:
        return cast(HostState, {**empty_state(), **load(paths.STATE / "state.json", self.disk)})

    def save_state(self, state: HostState) -> None:
        self._save(paths.STATE / "state.json", state)

    def release_ids(self) -> list[str]:
        names = self.disk.names(paths.STATE / "releases")
        return [name.removesuffix(".json") for name in names if name.endswith(".json")]

    def find_release(self, release_id: str) -> Release | None:
        document = load(_release_file(release_id), self.disk)
        return cast(Release, document) if document else None

    def release(self, release_id: str) -> Release:
        if found := self.find_release(release_id):
            return found
        raise HostError(f"the release record {_release_file(release_id)} is missing. Run site.yml to write it again.")

    def releases(self, ids: dict[str, str]) -> dict[str, Release]:
        return {name: self.release(release_id) for name, release_id in ids.items()}

    def save_release(self, release: Release) -> None:
        self._save(_release_file(release["id"]), release)

    def forget_release(self, release_id: str) -> None:
        self.disk.remove(_release_file(release_id))

    def failure_log(self, release_id: str) -> str:
        return self.disk.read(paths.STATE / f"logs/{release_id}.log") or ""

    def save_failure_log(self, release_id: str, log: str) -> None:
        self.disk.write(paths.STATE / f"logs/{release_id}.log", log + "\n")

    def ledger(self, slug: str) -> Ledger:
        stored = load(paths.STATE / f"servers/{slug}.json", self.disk)
        return cast(Ledger, {**Ledger(strikes=0, restarts=0, incident=None), **stored})

    def save_ledger(self, slug: str, ledger: Ledger) -> None:
        self._save(paths.STATE / f"servers/{slug}.json", ledger)

    def note(self, event: Event, by: str, detail: str) -> None:
        """Add an entry to the history."""
        entry = HistoryEntry(at=now(), event=event, by=by, detail=detail)
        self.disk.append(paths.STATE / "history.jsonl", json.dumps({"format": FORMAT, **entry}) + "\n")

    def history(self, limit: int) -> list[HistoryEntry]:
        entries = []
        for line in (self.disk.read(paths.STATE / "history.jsonl") or "").splitlines()[-limit:]:
            try:
                entries.append(json.loads(line))
            except ValueError:
                continue  # cut short by a power failure
        return entries
