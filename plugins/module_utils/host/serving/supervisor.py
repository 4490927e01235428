"""The main process of a server's unit: starts the container when it is safe to, and watches it."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.memory import holder_label
from ...contract.units import now
from ..base import containers, processes, records, system
from ..probing import gpus, memory
from . import door, ollama
from .server import Server, ensure_key
from .watchdog import Watchdog

# The unit's RestartPreventExitStatus. Any other end is restarted: a crashed vLLM can exit with 0.
DO_NOT_RESTART, NOT_WANTED = 78, 79
# After this long in service, earlier failures no longer count against the budget.
STABLE_SECONDS = 1800


class Stopped(BaseException):
    """systemd asked for it."""


def kill(server: Server, why: str) -> None:
    """End a server's processes at once. Not through Docker, which may be starved of memory itself."""
    system.write(server.scratch / "killed", why)
    for pid in processes.in_container(server.container()):
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            continue


class Supervisor:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.since = time.time()
        self.engine: subprocess.Popen[bytes] | None = None
        self.struck = False
        # More for the status. `alone` says that what it depends on never came.
        self.marks: Doc = {}
        # Set when the fault is another's, and so does not count against the budget.
        self.blameless = False

    def report(self, phase: str, why: str = "") -> None:
        status = {"release": self.server.release["id"], "phase": phase, "why": why, "since": self.since}
        system.save(self.server.scratch / "status.json", {**status, **self.marks, "launched": self.engine is not None})
        door.refresh()

    def strike(self, struck: bool) -> None:
        """A start counts as a failure until it succeeds, so that one which freezes the host counts too."""
        if struck != self.struck:
            strikes = records.ledger(self.server.slug)["strikes"] + (1 if struck else -1)
            records.update_ledger(self.server.slug, strikes=max(strikes, 0))
            self.struck = struck

    def obstacle(self) -> str:
        release = self.server.release
        if containers.ask("/version") is None:
            return "Docker does not answer"
        if release["devices"] and not gpus.cdi_specs():
            return "there is no CDI spec for the GPU"
        if holder := processes.listeners([release["port"]]).get(release["port"]):
            return f"port {release['port']} is held by {holder_label(holder)}"
        return memory.lacking(release)

    def await_room(self) -> None:
        """A stopped container can take minutes to give its memory back."""
        release = self.server.release
        if containers.ask(f"/containers/sparkfleet-{self.server.slug}/json"):
            system.attempt("docker", "rm", "--force", f"sparkfleet-{self.server.slug}")
        if release["memory"]["unified"]:
            for folder in (Path(release["data_dir"]) / "weights", containers.weights_folder(release)):
                memory.release_page_cache(folder)
        deadline = time.monotonic() + self.server.policy["timeouts"]["memory"]
        while obstacle := self.obstacle():
            if time.monotonic() > deadline:
                raise HostError(f"it could not start: {obstacle}")
            self.report("waiting", f"waiting, because {'it ' if obstacle.startswith('needs') else ''}{obstacle}")
            time.sleep(0.5)

    def write_header(self) -> None:
        ensure_key()
        system.write(paths.RUN / f"{self.server.slug}.header", f"Authorization: Bearer {self.server.key}\n")

    def host_settings(self) -> tuple[dict[str, str], list[str]]:
        """Environment and Docker's options that depend on this host, and so are no part of the release."""
        return {}, ollama.lay_out(self.server.release) if self.server.release["engine"] == "ollama" else []

    def is_ready(self) -> bool:
        return self.server.endpoint(2).answers() and self.server.owns_port()

    def launch(self) -> subprocess.Popen[bytes]:
        server, release = self.server, self.server.release
        self.write_header()
        jobs = memory.compile_jobs(release, memory.meminfo()["MemTotal"], os.cpu_count() or 1)
        env, options = self.host_settings()
        env |= {"MAX_JOBS": str(jobs), **release["env"], **release["secrets"], release["key_variable"]: server.key}
        self.engine = subprocess.Popen(containers.serve_command(release, env, server.scratch, options))
        self.report("starting")
        limit = server.policy["timeouts"]["start"]
        deadline = time.monotonic() + limit
        while not self.is_ready():
            if self.engine.poll() is not None:
                raise HostError(f"the engine exited with status {self.engine.returncode} while it started")
            if time.monotonic() > deadline:
                raise HostError(f"the engine did not answer within {limit:g} s (timeouts.start)")
            time.sleep(0.1)
        if release["engine"] == "ollama":
            ollama.load(release, server.endpoint(limit))
        return self.engine

    def watch(self) -> None:
        watchdog, began, forgiven = Watchdog(), time.monotonic(), False
        while True:
            time.sleep(self.server.policy["watchdog"]["interval_seconds"])
            # The policy can change without a restart.
            self.server = server = Server(records.release(self.server.release["id"]))
            if not server.is_worker and watchdog.stalled(server):
                kill(server, f"the watchdog ended it: no tokens for {server.policy['watchdog']['stall_seconds']:g} s")
                return
            if not forgiven and time.monotonic() - began > STABLE_SECONDS:
                records.update_ledger(server.slug, strikes=0)
                forgiven = True

    def serve(self) -> str:
        """Run the engine to its end, and return why it ended."""
        try:
            self.report("waiting", "waiting for its turn to start")
            # Engines that size their caches at the same time mislead each other.
            with system.exclusive("start"):
                self.strike(True)
                self.await_room()
                engine = self.launch()
            self.strike(False)
            self.report("serving")
            if not self.server.is_worker:
                threading.Thread(target=door.mind, args=(self.server,), daemon=True).start()
            threading.Thread(target=self.watch, daemon=True).start()
            return f"the engine exited with status {engine.wait()}"
        except (HostError, OSError) as error:
            return str(error)

    def end_engine(self, grace: float) -> None:
        if self.engine and self.engine.poll() is None:
            system.attempt("docker", "stop", "-t", f"{grace:.0f}", f"sparkfleet-{self.server.slug}", timeout=None)
            self.engine.terminate()
            self.engine.wait()

    def give_up_or_retry(self, why: str) -> int:
        server = self.server
        killed = system.read(server.scratch / "killed")
        was_serving = server.status()["phase"] == "serving"
        why = killed or why
        self.strike(not self.blameless)
        if server.trial.exists():
            self.report("halted", why)
            return DO_NOT_RESTART
        if self.blameless:
            print(f"sparkfleet: {why}", flush=True)
            self.report("ended", why)
            return 1
        budget = server.policy["watchdog"]["restarts"]
        if killed and not was_serving:
            # It ran the host out of memory by starting, and would do so again.
            records.update_ledger(server.slug, strikes=budget + 1)
        spent = records.ledger(server.slug)["strikes"] > budget
        why += f"; it stays stopped, as its budget of {budget} restarts is spent" if spent else ""
        print(f"sparkfleet: {why}", flush=True)
        records.update_ledger(server.slug, incident={"at": now(), "release": server.release["id"], "why": why})
        records.update_ledger(server.slug, restarts=records.ledger(server.slug)["restarts"] + (not spent))
        records.note("halted" if spent else "restarted", "the host", f"{server.name}: {why}")
        self.report("halted" if spent else "ended", why)
        return DO_NOT_RESTART if spent else 1


def _raise_stopped(_signal: int, _frame: FrameType | None) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Stopped


def _choose(slug: str) -> Server | None:
    if trial := system.read(paths.RUN / "servers" / slug / "trial"):
        return Server(records.release(trial))
    state = records.state()
    releases = [] if state["stopped"] else records.releases(state["last_good"]).values()
    return next((Server(release) for release in releases if release["slug"] == slug), None)


def supervise(slug: str, make: Callable[[Server], Supervisor]) -> int:
    server = _choose(slug)
    if not server:
        print(f"sparkfleet: {slug} is stopped, or has no good release; see `sparkfleet start`")
        return NOT_WANTED
    supervisor = make(server)
    for leftover in ("container", "killed", "silent"):
        (server.scratch / leftover).unlink(missing_ok=True)
    if records.ledger(slug)["strikes"] > server.policy["watchdog"]["restarts"]:
        why = "its restart budget is spent; `sparkfleet start` or site.yml tries again"
        print(f"sparkfleet: {why}")
        supervisor.report("halted", why)
        return DO_NOT_RESTART
    signal.signal(signal.SIGTERM, _raise_stopped)
    try:
        why = supervisor.serve()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except Stopped:
        supervisor.report("stopping")
        supervisor.end_engine(server.policy["timeouts"]["stop"])
        supervisor.strike(False)
        supervisor.report("halted", "its service was stopped")
        return 0
    supervisor.end_engine(0)
    return supervisor.give_up_or_retry(why)
