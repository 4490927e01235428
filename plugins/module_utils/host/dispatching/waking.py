"""Holds a request while a host starts its model on demand.

A host starts a model only while a gateway keeps asking for it, so a request whose client has left starts nothing.
"""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ...contract.dispatch import Demand
from .pools import Pools
from .wire import Connection, Refusal

ASK_SECONDS = 0.05
# How often the other hosts are looked at again, in case one of them has become the better choice.
CHOOSE_SECONDS = 1
RETRY_AFTER = {"retry-after": "5"}


class Standing(NamedTuple):
    """What a host's door says of a model."""

    state: Demand
    # Changes with each start that fails.
    failed_at: str


@dataclass
class Watch:
    """What is known of one model's hosts. All requests for it share this, so that they ask as one."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    hosts: dict[str, Standing] = field(default_factory=dict)
    # The host that is being asked to start it.
    chosen: str = ""
    asked_at: float = 0
    looked_at: float = 0


class Waker:
    def __init__(self, pools: Pools) -> None:
        self.pools = pools
        self.watches: defaultdict[str, Watch] = defaultdict(Watch)

    def _ask(self, watch: Watch, model: str, host: str, wish: str) -> None:
        told = self.pools.ask(host, "/ready", {"x-sparkfleet-model": model, "x-sparkfleet-demand": wish})
        if told.get("state") in list(Demand):
            watch.hosts[host] = Standing(Demand(told["state"]), told["failed_at"])
        else:
            watch.hosts.pop(host, None)

    def _advance(self, model: str, failed: set[str]) -> tuple[dict[str, Standing], str]:
        """Ask the best host that has not `failed` to start the model. Returns what the hosts say, and that host."""
        watch = self.watches[model]
        with watch.lock:
            if time.monotonic() - watch.looked_at > (CHOOSE_SECONDS if watch.hosts else ASK_SECONDS):
                names, watch.hosts = list(self.pools.replicas().get(model, {})), {}
                for name in names:
                    self._ask(watch, model, name, "look")
                watch.looked_at = time.monotonic()
            able = [name for name, each in watch.hosts.items() if each.state != Demand.FAILED and name not in failed]

            def rank(name: str) -> tuple[int, bool]:
                return list(Demand).index(watch.hosts[name].state), name != watch.chosen

            best = min(able, key=rank, default="")
            if best and (best != watch.chosen or time.monotonic() - watch.asked_at > ASK_SECONDS):
                self._ask(watch, model, best, "wake")
                watch.chosen, watch.asked_at = best, time.monotonic()
            return dict(watch.hosts), best

    def await_host(self, model: str, client: Connection, deadline: float) -> str:
        """Wait until a host serves the model, and return it. There is none if no host starts it on demand."""
        first: dict[str, str] = {}
        failed: set[str] = set()
        while True:
            client.require_listener()
            hosts, best = self._advance(model, failed)
            if not hosts:
                return ""
            if not best:
                message = f"The model {model} failed to start. `sparkfleet status` says why."
                raise Refusal(503, message, {"x-should-retry": "false"}, "model_failed")
            if time.monotonic() > deadline:
                raise Refusal(
                    503, f"The model {model} is still being started. Try again.", RETRY_AFTER, "model_loading"
                )
            failed.update(
                name for name, each in hosts.items() if first.setdefault(name, each.failed_at) != each.failed_at
            )
            time.sleep(ASK_SECONDS / 2)
            if best in hosts and hosts[best].state == Demand.OPEN:
                return best
