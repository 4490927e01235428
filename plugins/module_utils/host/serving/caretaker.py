"""Looks after a host between runs, with no controller: probation, retries, repairs, and word of all that."""

from __future__ import annotations

from collections.abc import Callable

from ...contract.errors import HostError
from ...contract.state import Event, HostState, Probation, is_stopped_on_purpose, probation_of
from ...contract.status import Phase
from ..base import lease
from ..base.platform import Launcher
from ..base.records import Records
from . import door, events, fallback, housekeeping, probation, recovery, server, summary, upkeep
from .launching import LAUNCHER
from .server import Server
from .usher import Usher

LOOK_SECONDS = 2
CHORE_SECONDS = 20
SHORTEST_PAUSE = 0.01
FIRST_PAUSE, LONGEST_PAUSE = 20, 3600

Duty = Callable[[], None]


class Pauses:
    """Spaces the tries at something that keeps failing."""

    def __init__(self, platform: Launcher) -> None:
        self.platform = platform
        self.seconds = self.until = 0.0

    def are_over(self) -> bool:
        return self.platform.monotonic() >= self.until

    def after(self, has_worked: bool) -> None:
        self.seconds = 0 if has_worked else min(self.seconds * 2 or FIRST_PAUSE, LONGEST_PAUSE)
        self.until = self.platform.monotonic() + self.seconds


class Caretaker:
    def __init__(self, platform: Launcher) -> None:
        self.platform, self.records = platform, Records(platform)
        self.disks = housekeeping.DiskWatch(platform)
        self.restoring, self.falling_back = Pauses(platform), Pauses(platform)

    def _restore_again(self, state: HostState) -> None:
        names = ", ".join(state["unrestored"])
        has_worked = recovery.restore_again(self.platform, state)
        self.restoring.after(has_worked)
        if has_worked:
            events.tell(self.platform, Event.RECOVERED, names, f"{names}: the last good release is back, and verified")

    def _fall_back(self, each: Server, entry: Probation, target: dict[str, str]) -> None:
        self.falling_back.after(fallback.fall_back(self.platform, each, entry, target))

    def _retry(self, each: Server) -> None:
        each.retry()
        door.refresh(self.platform)
        events.tell(self.platform, Event.RETRIED, each.name, f"{each.name}: its restart budget is spent; trying again")

    def _judge(self, state: HostState, each: Server, entry: Probation) -> Duty | None:
        target = probation.way_back(state, each.name, entry)
        if target and probation.is_left_by_peer(each, entry):
            return lambda: self._fall_back(each, entry, target)
        if target and probation.has_failed(each) and self.falling_back.are_over():
            return lambda: self._fall_back(each, entry, target)
        if suspect := probation.fails_like(each, entry):
            return lambda: probation.clear_suspect(self.platform, state, each, suspect)
        if each.served_seconds() >= events.settings(self.platform)["probation_hours"] * 3600:
            return lambda: probation.prove(self.platform, state, each)
        return None

    def next_duty(self) -> Duty | None:
        """Find what is most urgent. This changes nothing, so that it needs no lock."""
        state = self.records.state()
        if state["attempt"]:
            # Taking the lock waits for a switch that is under way, and closes one that has died.
            return lambda: None
        if state["stopped"]:
            is_abandoned = not is_stopped_on_purpose(state) and not lease.holder(self.platform)
            return (lambda: upkeep.end_pause(self.records, state)) if is_abandoned else None
        servers = server.last_good(self.platform, state).values()
        for each in servers:
            entry = probation_of(state, each.name)
            if entry and (duty := self._judge(state, each, entry)):
                return duty
        if state["unrestored"] and self.restoring.are_over():
            return lambda: self._restore_again(state)
        for each in servers:
            is_halted = each.has_spent_budget() if each.is_on_demand else each.phase() == Phase.HALTED
            if 0 < each.ledger()["retry_at"] <= self.platform.time() and is_halted:
                return lambda: self._retry(each)
        return None

    def look(self) -> None:
        if self.next_duty():
            with recovery.switch_lock(self.platform, self.platform.log):
                # A run may have changed things meanwhile.
                if duty := self.next_duty():
                    duty()

    def do_chores(self) -> None:
        with self.platform.exclusive("switch"):
            if not self.records.state()["attempt"]:
                housekeeping.tidy(self.platform)

    def repeat(self, work: Duty, seconds: float) -> None:
        """Do something for ever. A failure is logged when it is new, and tried again."""
        last = ""
        while True:
            try:
                work()
                last = ""
            except (HostError, OSError) as error:
                if str(error) != last:
                    self.platform.log(last := str(error))
            self.platform.sleep(seconds)


def main(platform: Launcher = LAUNCHER) -> None:
    caretaker, courier = Caretaker(platform), events.Courier(platform)
    # Each on its own, so that neither a long switch nor a slow webhook holds up the others.
    platform.background(lambda: caretaker.repeat(courier.deliver, LOOK_SECONDS))
    platform.background(lambda: caretaker.repeat(caretaker.disks.look, CHORE_SECONDS))
    platform.background(lambda: caretaker.repeat(caretaker.do_chores, CHORE_SECONDS))
    platform.background(lambda: caretaker.repeat(Usher(platform).look, SHORTEST_PAUSE))
    caretaker.repeat(caretaker.look, LOOK_SECONDS)


def serve() -> None:
    """Look after the real host, and tell its gateways how it is."""
    LAUNCHER.background(lambda: Caretaker(LAUNCHER).repeat(summary.Summariser().publish, LOOK_SECONDS))
    main()
