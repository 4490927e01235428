"""Keeps what a run's tasks tell each other.

The documents are files in Ansible's own temporary folder, not facts: facts cost a task for each host, and show at -vvv.
"""

import functools
import json
import shutil
from pathlib import Path
from typing import Generic, TypeVar, cast
from urllib.parse import quote, unquote

from ...module_utils import atomic
from ...module_utils.contract.access import AccessFacts
from ...module_utils.contract.facts import Facts, InspectionRequest
from ...module_utils.contract.fetching import CacheItem, Pinned
from ...module_utils.contract.jobs import JobResult
from ...module_utils.contract.maintenance import Boot
from ...module_utils.contract.measuring import TuningPlan
from ...module_utils.contract.reading import Reading
from ...module_utils.contract.release import Image
from ...module_utils.contract.state import ServerSurvey, Survey
from ...module_utils.contract.words import FreeForm
from ..planning.description import HostDescription
from .documents import IDLE, Failure, Fleet, Loss, Making, Order, Sighting, Upgrade, Work
from .trouble import OFF, Trouble

T = TypeVar("T")


class Slot(Generic[T]):
    """The place of one document."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def put(self, document: T) -> None:
        atomic.replace(self.path, json.dumps(document), durable=False)

    def read(self) -> T:
        """Return a document that an earlier task must have put."""
        return cast(T, json.loads(self.path.read_text()))

    def get(self) -> T | None:
        try:
            return self.read()
        except FileNotFoundError:
            return None


class Shelf(Generic[T]):
    """One kind of document, for each host that has one. A file each lets the hosts' tasks write at the same time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _slot(self, host: str) -> Slot[T]:
        return Slot(self.folder / f"{quote(host, safe='')}.json")

    def __setitem__(self, host: str, document: T) -> None:
        self._slot(host).put(document)

    def __getitem__(self, host: str) -> T:
        return self._slot(host).read()

    def __contains__(self, host: str) -> bool:
        return self._slot(host).path.exists()

    def get(self, host: str) -> T | None:
        return self._slot(host).get()

    def discard(self, host: str) -> None:
        self._slot(host).path.unlink(missing_ok=True)

    def hosts(self) -> list[str]:
        return sorted(unquote(path.stem) for path in self.folder.glob("*.json"))

    def all(self) -> dict[str, T]:
        return {host: document for host in self.hosts() if (document := self.get(host)) is not None}


class Run:
    """All documents of one run."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder is None:
            from ..ansible_private import playbook_folder

            folder = playbook_folder() / "sparkfleet"
        self.folder = folder

        # From the inventory.
        self.asked: Slot[Fleet] = Slot(folder / "fleet.json")
        self.network: Slot[dict[str, HostDescription]] = Slot(folder / "network.json")
        self.inspections: Shelf[InspectionRequest] = Shelf(folder / "inspections")
        # The path of each of a host's hooks.
        self.hooks: Shelf[dict[str, str]] = Shelf(folder / "hooks")

        # From the hosts. `facts` stay as first found; the others follow the run. A host has a sighting or a loss.
        self.facts: Shelf[Facts] = Shelf(folder / "facts")
        self.access: Shelf[AccessFacts] = Shelf(folder / "access")
        self.sightings: Shelf[Sighting] = Shelf(folder / "sightings")
        self.losses: Shelf[Loss] = Shelf(folder / "losses")

        # What the plan decided.
        self.work: Shelf[Work] = Shelf(folder / "work")
        self.order: Slot[Order] = Slot(folder / "order.json")
        self.fills: Shelf[list[CacheItem]] = Shelf(folder / "fills")
        # What the cache keeps: the pins before the run and after it.
        self.pinned: Slot[Pinned] = Slot(folder / "pinned.json")
        # The pins that the inventory still uses, if it is sound.
        self.in_use: Slot[list[str]] = Slot(folder / "in_use.json")
        # While images are to be made: the plan's lock with its stand-ins, each maker's work, and what it has made.
        self.draft_lock: Slot[FreeForm] = Slot(folder / "draft_lock.json")
        self.makings: Shelf[list[Making]] = Shelf(folder / "makings")
        self.made: Shelf[dict[str, Image]] = Shelf(folder / "made")
        # The host that shares each such image, by its digest.
        self.holders: Slot[dict[str, str]] = Slot(folder / "holders.json")
        self.upgrade: Slot[Upgrade] = Slot(folder / "upgrade.json")
        self.commit: Slot[str] = Slot(folder / "commit.json")
        self.tunings: Shelf[TuningPlan] = Shelf(folder / "tunings")

        # How far each host has come.
        self.locked: Shelf[bool] = Shelf(folder / "locked")
        self.lock_denied: Shelf[bool] = Shelf(folder / "lock_denied")
        self.prepared: Shelf[bool] = Shelf(folder / "prepared")
        self.open_hooks: Shelf[str] = Shelf(folder / "open_hooks")
        self.failed_hooks: Shelf[str] = Shelf(folder / "failed_hooks")
        self.switched: Shelf[bool] = Shelf(folder / "switched")
        self.up_to_date: Shelf[bool] = Shelf(folder / "up_to_date")
        self.boots: Shelf[Boot] = Shelf(folder / "boots")
        # Of the job that the run's mode names, or that ends a host's maintenance.
        self.results: Shelf[JobResult] = Shelf(folder / "results")

        self.readings: Shelf[Reading] = Shelf(folder / "readings")

        # For the report. A failure stops the run at once; a host that is `missed` only makes it fail at its end.
        self.failures: Shelf[Failure] = Shelf(folder / "failures")
        self.missed: Shelf[str] = Shelf(folder / "missed")
        self.notes: Shelf[list[str]] = Shelf(folder / "notes")
        self.warnings: Shelf[list[str]] = Shelf(folder / "warnings")
        self.lock_news: Slot[str] = Slot(folder / "lock_news.json")
        self.clients: Slot[str] = Slot(folder / "clients.json")

    def reset(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True)

    @functools.cached_property
    def fleet(self) -> Fleet:
        return self.asked.read()

    @property
    def halted(self) -> bool:
        """Whether no more turns may begin. Between turns, a hook is open only if its host was lost in it."""
        return bool(self.failures.hosts() or self.open_hooks.hosts())

    def work_of(self, host: str) -> Work:
        """Return a host's work, which is none if it is outside the run."""
        return self.work.get(host) or IDLE

    def servers(self, host: str) -> dict[str, ServerSurvey]:
        """Return a host's servers as last seen, or none if it has not answered."""
        sighting = self.sightings.get(host)
        return sighting["servers"] if sighting else {}

    def see(self, host: str, survey: Survey, turn: str = "") -> None:
        self.sightings[host] = Sighting(state=survey["state"], servers=survey["servers"], turn=turn)
        self.losses.discard(host)

    def lose(self, host: str, why: str, trouble: Trouble) -> None:
        self.losses[host] = Loss(why=why, trouble=trouble)
        self.sightings.discard(host)

    def is_off(self, host: str) -> bool:
        """Say whether a host has been silent from the start, and is allowed to be."""
        loss = self.losses.get(host)
        if not loss or host in self.facts:
            return False
        return loss["trouble"] in OFF and self.fleet["rules"][host]["may_be_off"]

    def fail(self, host: str, message: str, final: bool = False) -> None:
        """Record a host's first failure. Later ones follow from it."""
        if host not in self.failures:
            self.failures[host] = Failure(message=message, final=final)

    def note(self, host: str, *notes: str) -> None:
        """Keep lines for the report, each once."""
        if notes:
            self.notes[host] = list(dict.fromkeys([*(self.notes.get(host) or []), *notes]))

    def warn(self, host: str, warning: str) -> None:
        """Keep a warning for the end of the report, once."""
        self.warnings[host] = list(dict.fromkeys([*(self.warnings.get(host) or []), warning]))
