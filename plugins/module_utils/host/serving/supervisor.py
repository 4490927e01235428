"""The main process of a server's unit: starts the container when it is safe to, and watches it."""

from __future__ import annotations

import secrets

from ...contract import paths
from ...contract.errors import HostError
from ...contract.state import Failure, probation_of
from ...contract.status import Ending, Phase, ServerStatus
from ..base import lease
from ..base.platform import Launcher, Process, Stopped
from ..base.records import Records
from . import door, light_check
from .budget import Budget
from .server import Flag, Server, StartTimedOut
from .watchdog import Watchdog

# The unit's RestartPreventExitStatus. Any other end is restarted: a crashed vLLM can exit with 0.
DO_NOT_RESTART, NOT_WANTED = 78, 79
RESTART = 1
# After this long in service, earlier failures no longer count against the budget.
STABLE_SECONDS = 1800
# The most time in service that a power cut can leave uncounted.
COUNT_SECONDS = 600
# The light check comes this often at first, when most bad releases show, and then as often as the watchdog looks.
EARLY_CHECK_SECONDS, EARLY_SECONDS = 10, 600


class Supervisor:
    def __init__(self, platform: Launcher, server: Server) -> None:
        self.platform, self.records, self.server = platform, Records(platform), server
        self.budget = Budget(server)
        self.status = ServerStatus(release=server.release["id"], since=platform.time())
        self.engine: Process | None = None
        self.docker_life = ""
        # Set when the fault is another's, and so does not count against the budget.
        self.blameless = False

    def report(self, phase: Phase, why: str = "") -> None:
        self.status.update({"phase": phase, "why": why, "launched": self.engine is not None})
        self.server.set_status(self.status)
        door.refresh(self.platform)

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
        self.docker_life = self.platform.docker_life()
        self.report(Phase.STARTING)
        limit = server.policy["timeouts"]["start"]
        deadline = self.platform.monotonic() + limit
        while not self.is_ready():
            if (status := self.engine.poll()) is not None:
                raise HostError(f"the engine exited with status {status} while it started")
            if self.platform.monotonic() > deadline:
                raise StartTimedOut(f"the engine did not answer within {limit:g} s (timeouts.start)")
            self.platform.sleep(0.05)
        self.platform.load(release, server.endpoint(limit))
        return self.engine

    def count_service(self, is_stable: bool = False) -> None:
        """Move the time since the last count into the ledger."""
        if (counted_until := self.status.get("counted_until")) is not None:
            self.status["counted_until"] = self.platform.time()
            self.server.set_status(self.status)
            self.budget.add_service(max(self.status["counted_until"] - counted_until, 0), is_stable)

    def watch(self) -> None:
        """End an engine that has stalled, and count the service of one that has not."""
        began = counted = self.platform.monotonic()
        watchdog = Watchdog(began)
        while True:
            self.platform.sleep(self.server.policy["watchdog"]["interval_seconds"])
            try:
                # The policy can change without a restart.
                release = self.records.release(self.server.release["id"])
                self.server = self.budget.server = Server(self.platform, release)
                if self.platform.monotonic() - counted >= COUNT_SECONDS:
                    counted = self.platform.monotonic()
                    self.count_service(is_stable=counted - began >= STABLE_SECONDS)
            except (HostError, OSError) as error:
                self.platform.log(f"the watchdog goes on with the policy that it has: {error}")
            if not self.server.is_worker and watchdog.stalled(self.server):
                limit = self.server.policy["watchdog"]["stall_seconds"]
                self.server.kill(Failure.HUNG, f"the watchdog ended it: no tokens for {limit:g} s")
                return

    def is_left_to_itself(self) -> bool:
        """Say whether no switch or run is at work here. Those check the server themselves, or measure it."""
        return not (self.server.is_withheld() or self.records.state()["attempt"] or lease.holder(self.platform))

    def check_on_probation(self) -> None:
        """Repeat the light check while the release is on probation, and end an engine that fails it."""
        began = self.platform.monotonic()
        while True:
            pause = self.server.policy["watchdog"]["interval_seconds"]
            if self.platform.monotonic() - began < EARLY_SECONDS:
                pause = min(pause, EARLY_CHECK_SECONDS)
            self.platform.sleep(pause)
            if not self.is_left_to_itself():
                continue
            if not probation_of(self.records.state(), self.server.name):
                return
            if (flaw := light_check.run(self.server)) and self.is_left_to_itself():
                door.turn_away(self.server, self.platform.log)
                self.server.kill(Failure.SOUR, f"it failed the light check: {flaw}")
                return

    def serve(self) -> str:
        """Run the engine to its end, and return why it ended."""
        try:
            self.report(Phase.WAITING, "waiting for its turn to start")
            # Engines that size their caches at the same time mislead each other.
            with self.platform.exclusive("start"):
                self.budget.strike(True)
                self.await_room()
                self.budget.strike(True, is_starting=True)
                began = self.platform.monotonic()
                engine = self.launch()
            self.budget.started(self.platform.monotonic() - began)
            self.status["counted_until"] = self.status["ready_at"] = self.platform.time()
            self.report(Phase.SERVING)
            if not self.server.is_worker:
                self.platform.background(lambda: door.mind(self.server))
                self.platform.background(self.check_on_probation)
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

    def failure(self) -> Failure | None:
        """Say how the release has failed. It has not if it never ran, or if the host failed it."""
        if not self.engine or self.status.get("ending") == Ending.HOST_FAILED:
            return None
        if self.server.flag(Flag.KILLED):
            return Failure(self.server.flag(Flag.FAILURE) or Failure.GUARDED)
        return Failure.HUNG if self.status.get("ending") == Ending.TIMED_OUT else Failure.EXITED

    def give_up_or_retry(self, why: str) -> int:
        killed = self.server.flag(Flag.KILLED)
        why = killed or why
        if self.engine and not killed and (trouble := self.server.host_trouble(self.docker_life)):
            self.status["ending"], why = Ending.HOST_FAILED, f"{why}, as {trouble}"
        self.budget.strike(not self.blameless)
        self.count_service()
        is_final = self.server.is_on_trial()
        if not (is_final or self.blameless):
            # One that ran the host out of memory by starting would do so again.
            endangered_host = bool(killed) and self.status["phase"] != Phase.SERVING
            is_final, why = self.budget.spend(why, self.failure(), endangered_host)
        # A model on demand is started again by its next request.
        is_final |= self.server.is_on_demand
        self.platform.log(why)
        self.report(Phase.HALTED if is_final else Phase.ENDED, why)
        return DO_NOT_RESTART if is_final else RESTART

    def stop(self) -> None:
        """End the engine because systemd has asked for that."""
        self.report(Phase.STOPPING)
        self.end_engine(self.server.policy["timeouts"]["stop"])
        self.budget.strike(False)
        # A model on demand may never run for long, so a turn with no failure makes it stable.
        self.count_service(is_stable=self.server.is_on_demand)
        self.report(Phase.HALTED, "its service was stopped")

    def run(self) -> int:
        """Supervise one life of the engine, and return the exit status for its unit."""
        for leftover in (Flag.CONTAINER, Flag.KILLED, Flag.FAILURE, Flag.SILENT, Flag.SOUR, Flag.LEAVING):
            self.server.clear_flag(leftover)
        if why := self.budget.refusal():
            self.platform.log(why)
            self.report(Phase.HALTED, why)
            return DO_NOT_RESTART
        try:
            with self.platform.stoppable():
                why = self.serve()
        except Stopped:
            self.stop()
            return 0
        self.end_engine(0)
        return self.give_up_or_retry(why)
