"""What a gateway tells of its fleet: the list of models, its health, and the data of its page."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from ...contract.dispatch import HostSummary, least_context
from ...contract.errors import HostError
from ...contract.words import FreeForm
from ...endpoint import client_settings
from . import usage
from .directory import Directory, Key
from .pools import Pools

FRESH_SECONDS = 2
DAYS_SHOWN = 30
# What a name's replicas can be doing, the best first.
_STATES = ("serving", "loading", "asleep", "down")


class Overview:
    def __init__(self, pools: Pools, tally: usage.Tally) -> None:
        self.pools, self.tally, self.lock = pools, tally, threading.Lock()
        # The last word of each host, so that a model keeps its context while its host restarts.
        self.known: dict[str, HostSummary] = {}
        self.answering: set[str] = set()
        self.asked_at = 0.0

    def _hosts(self, directory: Directory) -> dict[str, HostSummary]:
        with self.lock:
            if time.monotonic() - self.asked_at > FRESH_SECONDS:
                names = list(directory.catalog["hosts"])
                with ThreadPoolExecutor(16) as pool:
                    told = pool.map(lambda name: self.pools.ask(name, "/summary", {}), names)
                fresh = {name: cast(HostSummary, each) for name, each in zip(names, told, strict=True) if each}
                self.known = {name: each for name, each in (self.known | fresh).items() if name in names}
                self.answering, self.asked_at = set(fresh), time.monotonic()
            return self.known

    def described(self, directory: Directory, name: str) -> FreeForm:
        """Write one entry of /v1/models."""
        entry: FreeForm = {"id": name, "object": "model", "created": 0, "owned_by": "sparkfleet"}
        if context := least_context(directory.choices(name), list(self._hosts(directory).values())):
            entry["max_model_len"] = context
        return entry

    def _states(self, directory: Directory) -> dict[str, str]:
        """Say for each name, but for routes, how its best replica is."""
        states = {name: "serving" if any(each.values()) else "down" for name, each in self.pools.replicas().items()}
        hosts = [each for name, each in self._hosts(directory).items() if name in self.answering]
        for model in (model for host in hosts for model in host["models"].values()):
            if model["on_demand"] and model["state"] in _STATES:
                for name in set(model["names"]) & set(states):
                    states[name] = min(states[name], model["state"], key=_STATES.index)
        return states

    def can_serve(self, directory: Directory) -> bool:
        if any(any(each.values()) for each in self.pools.replicas().values()):
            return True
        return any(state != "down" for state in self._states(directory).values())

    def _model(self, directory: Directory, name: str, states: dict[str, str], url: str) -> FreeForm:
        choices, hosts = directory.choices(name), list(self._hosts(directory).values())
        answering = next((each for each in choices if states.get(each, "down") != "down"), "")
        context, task = least_context(choices, hosts), directory.offer(choices[0])["task"]
        starts = [
            each["start_seconds"] for host in hosts for each in host["models"].values() if answering in each["names"]
        ]
        return {
            "name": name,
            "task": task,
            "state": states.get(answering, "down"),
            "route": directory.catalog["routes"].get(name, []),
            "answering": answering,
            "context": context,
            "start_seconds": max(starts, default=0),
            "settings": client_settings.for_task(task, client_settings.Target(url, name, context)),
        }

    def _usage(self, key: Key) -> FreeForm:
        try:
            self.tally.save()
            rows = usage.stored(usage.day(DAYS_SHOWN - 1), self.tally.folder)
        except HostError:
            return {"rows": None}  # the journal says why
        days = [usage.day(days_ago) for days_ago in reversed(range(DAYS_SHOWN))]
        return {"days": days, "rows": [row for row in rows if key.terms["admin"] or row["key"] == key.name]}

    def page(self, directory: Directory, key: Key, url: str) -> FreeForm:
        """Return all that the page shows to this key. `url` is the gateway's, as the browser knows it."""
        states = self._states(directory)
        document: FreeForm = {
            "key": {"name": key.name, "tokens_today": self.tally.tokens_today(key.name), **key.terms},
            "models": [self._model(directory, name, states, url) for name in key.models],
            "usage": self._usage(key),
        }
        if key.terms["admin"]:
            known = self._hosts(directory)
            document["hosts"] = {
                name: known.get(slug) if slug in self.answering else None
                for slug, name in directory.catalog["hosts"].items()
            }
        return document
