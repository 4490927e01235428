"""The main process of a server's unit: starts the container when it is safe to, and watches it."""

from __future__ import annotations

import secrets

from ...contract import paths
from ...contract.errors import HostError
from ...contract.state import Event, Incident
from ...contract.status import Ending, Phase, ServerStatus
from ...contract.units import now
from ..base.platform import Launcher, Process, Stopped
from ..base.records import Records
from . import door
from .server import Flag, Server, StartTimedOut
from .watchdog import Watchdog

# The unit's RestartPreventExitStatus. Any other end is restarted: a crashed vLLM can exit with 0.
DO_NOT_RESTART, NOT_WANTED = 78, 79
RESTART = 1
# After this long in service, earlier failures no longer count against the budget.
STABLE_SECONDS = 1800


class Supervisor:
    def __init__(self, platform: Launcher, server: Server) -> None:
        self.platform, self.records, self.server = platform, Records(platform), server
        self.status = ServerStatus(release=server.release["id"], since=platform.time())
        self.engine: Process | None = None
        self.struck = False
        # Set when the fault is another's, and so does not count against the budget.
        self.blameless = False

    def report(self, phase: Phase, why: str = "") -> None:
        self.status.update({"phase": phase, "why": why, "launched": self.engine is not None})
        self.server.set_status(self.status)
        door.refresh(self.platform)

    def strike(self, struck: bool) -> None:
        """Count this run against the budget, or take that back.

        A start counts as a failure until it succeeds, so that one which freezes the host counts too.
        """
        if struck != self.struck:
            ledger = self.records.ledger(self.server.slug)
            ledger["strikes"] = max(ledger["strikes"] + (1 if struck else -1), 0)
            self.records.save_ledger(self.server.slug, ledger)
            self.struck = struck

    def await_room(self) -> None:
        """Wait until the engine can start. A stopped container can take minutes to give its memory back."""
        release = self.server.release
        self.platform.make_room(release)
        deadline = self.platform.monotonic() + self.server.policy["timeouts"]["memory"]
        while obstacle := self.platform.obstacle(release):
            if self.platform.monotonic() > deadline:
                raise HostError(f"it could not start: {obstacle}")
            self.report(Phase.WAITING, f"waiting, because {obstacle}")
            self.platform.sleep(0.5)

    def write_header(self) -> None:
        """Leave the key where `curl -H @FILE` finds it, making the host's own key if it has none."""
        if not self.platform.read(paths.KEY_FILE):
            self.platform.write(paths.KEY_FILE, f"sk-{secrets.token_hex(24)}\n")
        self.platform.write(paths.RUN / f"{self.server.slug}.header", f"Authorization: Bearer {self.server.key}\n")

    def is_ready(self) -> bool:
        return self.server.endpoint(2).answers() and self.server.owns_port()

    def launch(self) -> Process:
        """Start the engine, and wait until it answers."""
        server, release = self.server, self.server.release
        self.write_header()
        env = {**release.get("host_env", {}), **release["env"], **release["secrets"]}
        self.engine = self.platform.launch(release, {**env, release["key_variable"]: server.key}, server.scratch)
        self.report(Phase.STARTING)
        limit = server.policy["timeouts"]["start"]
        deadline = self.platform.monotonic() + limit
        while not self.is_ready():
            if (status := self.engine.poll()) is not None:
                raise HostError(f"the engine exited with status {status} while it started")
            if self.platform.monotonic() > deadline:
                raise StartTimedOut(f"the engine did not answer within {limit:g} s (timeouts.start)")
            self.platform.sleep(0.1)
        self.platform.load(release, server.endpoint(limit))
        return self.engine

    def watch(self) -> None:
        """End an engine that has stalled, and renew the budget of one that has served for long."""
        began = self.platform.monotonic()
        watchdog, is_forgiven = Watchdog(began), False
        while True:
            self.platform.sleep(self.server.policy["watchdog"]["interval_seconds"])
            try:
                # The policy can change without a restart.
                self.server = Server(self.platform, self.records.release(self.server.release["id"]))
                if not is_forgiven and self.platform.monotonic() - began > STABLE_SECONDS:
                    self.records.save_ledger(self.server.slug, {**self.records.ledger(self.server.slug), "strikes": 0})
                    is_forgiven = True
            except (HostError, OSError) as error:
                self.platform.log(f"the watchdog goes on with the policy that it has: {error}")
            if not self.server.is_worker and watchdog.stalled(self.server):
                limit = self.server.policy["watchdog"]["stall_seconds"]
                self.server.kill(f"the watchdog ended it: no tokens for {limit:g} s")
                return

    def serve(self) -> str:
        """Run the engine to its end, and return why it ended."""
        try:
            self.report(Phase.WAITING, "waiting for its turn to start")
            # Engines that size their caches at the same time mislead each other.
            with self.platform.exclusive("start"):
                self.strike(True)
                self.await_room()
                engine = self.launch()
            self.strike(False)
            self.report(Phase.SERVING)
            if not self.server.is_worker:
                self.platform.background(lambda: door.mind(self.server))
            self.platform.background(self.watch)
            return f"the engine exited with status {engine.wait()}"
        except (HostError, OSError) as error:
            if isinstance(error, StartTimedOut):
                self.status["ending"] = Ending.TIMED_OUT
            elif isinstance(error, OSError):
                self.status["ending"] = Ending.HOST_FAILED
            return str(error)

    def end_engine(self, grace: float) -> None:
        if self.engine and self.engine.poll() is None:
            self.platform.end(self.server.release, self.engine, grace)

    def spend_budget(self, why: str, endangered_host: bool) -> int:
        """Record a failure of the last good release, and return the exit status that has it restarted or not."""
        server, ledger = self.server, self.records.ledger(self.server.slug)
        budget = server.policy["watchdog"]["restarts"]
        if endangered_host:
            ledger["strikes"] = budget + 1
        is_spent = ledger["strikes"] > budget
        if is_spent:
            why += f"; it stays stopped, as its budget of {budget} restarts is spent"
        else:
            ledger["restarts"] += 1
        ledger["incident"] = Incident(at=now(), release=server.release["id"], why=why)
        self.platform.log(why)
        self.records.save_ledger(server.slug, ledger)
        self.records.note(Event.HALTED if is_spent else Event.RESTARTED, "the host", f"{server.name}: {why}")
        self.report(Phase.HALTED if is_spent else Phase.ENDED, why)
        return DO_NOT_RESTART if is_spent else RESTART

    def give_up_or_retry(self, why: str) -> int:
        killed = self.server.flag(Flag.KILLED)
        why = killed or why
        self.strike(not self.blameless)
        if self.server.is_on_trial():
            self.platform.log(why)
            self.report(Phase.HALTED, why)
            return DO_NOT_RESTART
        if self.blameless:
            self.platform.log(why)
            self.report(Phase.ENDED, why)
            return RESTART
        # One that ran the host out of memory by starting would do so again.
        return self.spend_budget(why, endangered_host=bool(killed) and self.status["phase"] != Phase.SERVING)

    def run(self) -> int:
        """Supervise one life of the engine, and return the exit status for its unit."""
        server = self.server
        for leftover in (Flag.CONTAINER, Flag.KILLED, Flag.SILENT):
            server.clear_flag(leftover)
        if self.records.ledger(server.slug)["strikes"] > server.policy["watchdog"]["restarts"]:
            why = "its restart budget is spent; `sparkfleet start` or site.yml tries again"
            self.platform.log(why)
            self.report(Phase.HALTED, why)
            return DO_NOT_RESTART
        try:
            with self.platform.stoppable():
                why = self.serve()
        except Stopped:
            self.report(Phase.STOPPING)
            self.end_engine(server.policy["timeouts"]["stop"])
            self.strike(False)
            self.report(Phase.HALTED, "its service was stopped")
            return 0
        self.end_engine(0)
        return self.give_up_or_retry(why)
