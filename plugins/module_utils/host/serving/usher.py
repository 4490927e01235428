"""Starts the models on demand for which clients wait, and stops others to make room or when they are idle."""

from __future__ import annotations

from ...contract.dispatch import USED_NOTE, WANTED_NOTE
from ...contract.errors import HostError
from ...contract.status import Phase
from ..base.platform import Launcher
from ..base.records import Records
from . import door, server, turns
from .server import Flag, Server

LOOK_SECONDS = 0.05
# How often it reads the records, and looks for idle models, while no client waits.
SURVEY_SECONDS = 2
# A gateway repeats its wish many times in this time, for as long as a client waits.
WISH_SECONDS = 0.5
# A model keeps its place in the queue for this long, so that a client which was told to try again loses nothing.
PLACE_SECONDS = 60
# A request that the door has just let through takes less than this to reach its engine.
_SETTLE_SECONDS = 0.1


class Usher:
    def __init__(self, platform: Launcher) -> None:
        self.platform, self.records = platform, Records(platform)
        self.servers: list[Server] = []
        self.surveyed_at = float("-inf")
        # By model, the longest wait first: when a client was last seen to wait.
        self.queue: dict[str, float] = {}
        # By model: when it was last seen with a request open.
        self.busy_at: dict[str, float] = {}

    def _is_wanted(self, each: Server) -> bool:
        wished_at = self.platform.door_note(WANTED_NOTE, each.release["port"])
        if not 0 <= self.platform.time() - wished_at < WISH_SECONDS:
            return False
        # Those who waited for a start that failed take a moment to hear of that.
        return abs(wished_at - each.ledger()["failed_at"]) > WISH_SECONDS

    def _next_in_queue(self) -> Server | None:
        now = self.platform.monotonic()
        waiting = {each.name: each for each in self.servers if self._is_wanted(each)}
        waiting = {name: each for name, each in waiting.items() if not each.is_awake() and each.is_wakeable()}
        self.queue = {name: at for name, at in self.queue.items() if now - at < PLACE_SECONDS or name in waiting}
        self.queue.update(dict.fromkeys(waiting, now))
        return next((waiting[name] for name in self.queue if name in waiting), None)

    def _tenant(self, each: Server) -> turns.Tenant:
        now, status, port = self.platform.time(), each.status(), each.release["port"]
        start_seconds = each.ledger()["start_seconds"]
        ready_at = status.get("ready_at", 0) if status.get("phase") == Phase.SERVING else now
        if self.platform.open_requests(port):
            self.busy_at[each.name] = now
        used_at = max(ready_at, self.platform.door_note(USED_NOTE, port), self.busy_at.get(each.name, 0))
        is_yielding = each.flag(Flag.YIELDING) is not None
        terms = each.policy["on_demand"]
        return turns.Tenant(each.name, terms, start_seconds, abs(now - ready_at), abs(now - used_at), is_yielding)

    def _stop_if_unused(self, leaving: list[Server]) -> bool:
        """Close the door to these and open it to the others. Stop them if no request is open, and say whether so."""
        if door.set_yielding(self.platform, self.servers, leaving) and leaving:
            self.platform.sleep(_SETTLE_SECONDS)
        if any(self.platform.open_requests(each.release["port"]) or each.is_busy() for each in leaving):
            return False
        for each in leaving:
            door.put_to_sleep(each)
        return True

    def _start(self, each: Server) -> None:
        del self.queue[each.name]
        each.wake()
        try:
            each.await_ready(lambda _: None)
        except HostError as error:
            # Its supervisor has counted that, and the door tells those who wait.
            self.platform.log(f"{each.name} did not start: {error}")

    def _mend(self) -> None:
        """Finish a stop that was cut short. The model would count as running for ever."""
        for each in self.servers:
            if each.is_awake() and not self.platform.is_active(each.unit):
                each.stop()
        door.refresh(self.platform)

    def _act(self, is_survey: bool) -> None:
        """Take the next step. The caller holds the switch lock."""
        state = self.records.state()
        self.servers = server.on_demand(self.platform, state)
        is_leaving = any(each.flag(Flag.LEAVING) is not None for each in server.running(self.platform))
        if state["attempt"] or state["stopped"] or is_leaving:
            return
        if is_survey:
            self._mend()
        awake = {each.name: each for each in self.servers if each.is_awake()}
        tenants = [self._tenant(each) for each in awake.values()]
        if not (newcomer := self._next_in_queue()):
            for tenant in tenants:
                if 0 < tenant.terms["idle_seconds"] <= tenant.unused_seconds:
                    self._stop_if_unused([awake[tenant.name]])
            door.set_yielding(self.platform, self.servers, [])
            return
        leaving = turns.in_the_way(newcomer.policy["on_demand"], tenants)
        if not turns.may_go(leaving):
            door.set_yielding(self.platform, self.servers, [])
        elif self._stop_if_unused([awake[each.name] for each in leaving]) and self._is_wanted(newcomer):
            self._start(newcomer)

    def look(self) -> None:
        """Act if there may be cause to, and then pause. A host with no model on demand is left in peace."""
        is_due = self.platform.monotonic() - self.surveyed_at >= SURVEY_SECONDS
        if is_due:
            self.servers, self.surveyed_at = server.on_demand(self.platform), self.platform.monotonic()
        if self.servers and (is_due or any(map(self._is_wanted, self.servers))):
            with self.platform.exclusive("switch"):
                self._act(is_due)
        self.platform.sleep(LOOK_SECONDS if self.servers else SURVEY_SECONDS)
