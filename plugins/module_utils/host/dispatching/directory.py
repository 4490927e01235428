"""Who may ask a gateway, for which models, and how much. A change to its files holds from the next request on."""

from __future__ import annotations

import json
import math
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from ...contract.access import ACCESS_LIST
from ...contract.dispatch import CATALOG, Catalog, Offer, Terms
from . import usage
from .wire import Refusal

_DAY_SECONDS = 86400
_CHALLENGE = {"www-authenticate": "Bearer"}


@dataclass
class Key:
    digest: str
    name: str
    # 0 for no limit.
    per_minute: int
    models: list[str]
    terms: Terms


@dataclass
class Directory:
    # Every name that clients can ask for, routes too.
    names: set[str]
    # By their digests.
    keys: dict[str, Key]
    catalog: Catalog

    @classmethod
    def load(cls, folder: Path) -> Directory:
        """Read the published files. There is no catalog until a run has published with this version."""
        catalog = Catalog(offers={}, routes={}, keys={}, hosts={})
        if (folder / CATALOG).exists():
            catalog = json.loads((folder / CATALOG).read_bytes())
        found, usual = cls(set(), {}, catalog), Terms(admin=False, daily_tokens=0, expires="")
        lines = (folder / ACCESS_LIST).read_text("utf-8").splitlines() if (folder / ACCESS_LIST).exists() else []
        for kind, *words in map(str.split, lines):
            if kind == "model":
                found.names.add(words[0])
            elif kind == "key":
                digest, name, rate, *models = words
                found.keys[digest] = Key(digest, name, int(rate), models, catalog["keys"].get(name, usual))
        return found

    def key(self, digests: str) -> Key:
        """Return the key that has one of the digests which HAProxy has made of the client's headers."""
        key = next((self.keys[each] for each in digests.split() if each in self.keys), None)
        if not key:
            raise Refusal(401, "The API key is missing or not valid.", _CHALLENGE)
        if (last_day := key.terms["expires"]) and usage.day() > last_day:
            raise Refusal(401, f"This key expired at the end of {last_day}, UTC.", _CHALLENGE)
        return key

    def require(self, key: Key, name: str) -> None:
        if name not in self.names:
            raise Refusal(404, "There is no such model. /v1/models lists those of this key.")
        if name not in key.models:
            raise Refusal(403, "This key may not use this model. /v1/models lists those that it may.")

    def choices(self, name: str) -> list[str]:
        """List the names to try for a request, in their order."""
        return self.catalog["routes"].get(name, [name])

    def offer(self, name: str) -> Offer:
        return self.catalog["offers"].get(name) or Offer(model=name, task="chat")


class Published:
    """The directory as its files now are."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.paths = folder, [str(folder / name) for name in (ACCESS_LIST, CATALOG)]
        self.latest = (self._version(), Directory.load(folder))

    def _version(self) -> list[tuple[int, int]]:
        found = [os.stat(path) for path in self.paths if os.access(path, os.F_OK)]
        return [(each.st_ino, each.st_mtime_ns) for each in found]

    def now(self) -> Directory:
        if (version := self._version()) != self.latest[0]:
            self.latest = (version, Directory.load(self.folder))
        return self.latest[1]


class Allowances:
    """Holds keys to their requests a minute and their tokens a day."""

    def __init__(self, tally: usage.Tally) -> None:
        self.tally, self.lock = tally, threading.Lock()
        # By key: the requests that it had left, and when.
        self.left: dict[str, tuple[float, float]] = {}

    def take(self, key: Key) -> None:
        """Take one request from a key's allowance, or raise."""
        limit = key.terms["daily_tokens"]
        if limit and self.tally.tokens_today(key.name) >= limit:
            wait = {"retry-after": str(math.ceil(_DAY_SECONDS - time.time() % _DAY_SECONDS))}
            message = f"This key has used its {limit} tokens for today. It gets more at midnight, UTC."
            raise Refusal(429, message, wait, "insufficient_quota")
        if not (rate := key.per_minute):
            return
        with self.lock:
            now = time.monotonic()
            left, then = self.left.get(key.name, (rate, now))
            left = min(rate, left + (now - then) * rate / 60)
            if left < 1:
                wait = {"retry-after": str(math.ceil((1 - left) * 60 / rate))}
                raise Refusal(429, f"This key may make {rate} requests a minute.", wait)
            self.left[key.name] = (left - 1, now)
