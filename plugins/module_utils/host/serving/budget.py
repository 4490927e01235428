"""Keeps a server's ledger for its supervisor: failures against the restart budget, and time in service."""

from __future__ import annotations

from ...contract.state import Event, Failure, Incident, Ledger
from ...contract.status import Phase
from ...contract.units import duration, now
from . import events
from .server import Server, no_service

# After a spent budget the host tries again, and doubles the pause each time.
FIRST_PAUSE, LONGEST_PAUSE = 120, 3600
_RELEASES_KEPT = 4


def _count(server: Server, ledger: Ledger, seconds: float = 0, failure: Failure | None = None, why: str = "") -> None:
    """Add time in service, or a failure, which sets that time back to nothing."""
    service = ledger["service"].pop(server.release["id"], no_service())
    service["seconds"] += seconds
    if failure:
        service.update({"seconds": 0, "failures": service["failures"] + 1, "failure": failure, "why": why})
    others = list(ledger["service"].items())[1 - _RELEASES_KEPT :]
    ledger["service"] = {**dict(others), server.release["id"]: service}


class Budget:
    def __init__(self, server: Server) -> None:
        self.server, self.platform = server, server.platform
        self.struck = False

    @property
    def restarts(self) -> int:
        return self.server.policy["watchdog"]["restarts"]

    def _save(self, ledger: Ledger) -> None:
        self.server.records.save_ledger(self.server.slug, ledger)

    def refusal(self) -> str:
        """Say why the engine may not start now. A start that an earlier boot left unfinished counts as a failure."""
        ledger = self.server.ledger()
        is_spent = ledger["strikes"] > self.restarts
        if ledger["starting"] not in ("", self.platform.boot_id()):
            _count(self.server, ledger, failure=Failure.HUNG, why="the host went down while it started")
            ledger["starting"], ledger["endangered"] = "", is_spent
            self._save(ledger)
            if is_spent:
                text = f"{self.server.name}: the host keeps going down while it starts, so it stays stopped"
                events.tell(self.platform, Event.HALTED, self.server.name, text)
        return f"its restart budget is spent; {self._outlook(ledger)}" if is_spent else ""

    def _outlook(self, ledger: Ledger) -> str:
        if ledger["retry_at"] and not ledger["endangered"]:
            return f"the host tries again in {duration(max(ledger['retry_at'] - self.platform.time(), 0))}"
        return "`sparkfleet start` or site.yml tries again"

    def strike(self, struck: bool, is_starting: bool = False) -> None:
        """Count this run against the budget, or take that back.

        A start counts as a failure until it succeeds, so that one which freezes the host counts too.
        """
        ledger = self.server.ledger()
        starting = self.platform.boot_id() if is_starting else ""
        if struck != self.struck or ledger["starting"] != starting:
            ledger["strikes"] = max(ledger["strikes"] + struck - self.struck, 0)
            ledger["starting"] = starting
            self._save(ledger)
            self.struck = struck

    def started(self, seconds: float) -> None:
        """Take back the strike of a start that has succeeded, and note how long it took."""
        ledger = self.server.ledger()
        ledger["strikes"], ledger["starting"] = max(ledger["strikes"] - self.struck, 0), ""
        ledger["start_seconds"] = round(seconds, 2)
        self._save(ledger)
        self.struck = False

    def add_service(self, seconds: float, is_stable: bool) -> None:
        """Count time in service. A server that has become stable gets its whole budget again."""
        ledger = self.server.ledger()
        _count(self.server, ledger, seconds)
        if is_stable:
            ledger["strikes"] = ledger["retries"] = 0
        self._save(ledger)

    def spend(self, why: str, failure: Failure | None, endangered_host: bool) -> tuple[bool, str]:
        """Record an end of the last good release. Returns whether the budget is spent, and the whole reason.

        There is no `failure` if the release was not at fault.
        """
        ledger = self.server.ledger()
        _count(self.server, ledger, failure=failure, why=why)
        if self.server.phase() != Phase.SERVING:
            ledger["failed_at"] = self.platform.time()
        if endangered_host:
            ledger["strikes"], ledger["endangered"] = self.restarts + 1, True
        is_spent = ledger["strikes"] > self.restarts
        if is_spent:
            pause = min(FIRST_PAUSE * 2 ** min(ledger["retries"], 10), LONGEST_PAUSE)
            ledger["retry_at"] = 0 if endangered_host else self.platform.time() + pause
            why += f"; it stays stopped, as its budget of {self.restarts} restarts is spent; {self._outlook(ledger)}"
        else:
            ledger["restarts"] += 1
        ledger["incident"] = Incident(at=now(), release=self.server.release["id"], why=why)
        self._save(ledger)
        event = Event.GUARDED if failure == Failure.GUARDED else Event.RESTARTED
        events.tell(self.platform, Event.HALTED if is_spent else event, self.server.name, f"{self.server.name}: {why}")
        return is_spent, why
