"""One model's server, as the switch and the inspection see it from outside."""

from __future__ import annotations

import json
from pathlib import Path
from typing import cast

from ...contract import paths
from ...contract.errors import HostError
from ...contract.release import Release, is_external, is_on_demand, is_worker
from ...contract.state import Failure, Health, HostState, Ledger, Service
from ...contract.status import Ending, Phase, ServerStatus
from ...contract.words import Say, Word
from ...endpoint import counters
from ...endpoint.client import Endpoint, Fault
from ..base import system
from ..base.platform import Platform
from ..base.records import Records

# Shorter ones would blank ordinary words out of a log.
_SHORTEST_SECRET = 6
_FULL_DISK = 16 << 20
# In these, a server may hold memory.
_AWAKE = (Phase.WAITING, Phase.STARTING, Phase.SERVING, Phase.STOPPING)


class Flag(Word):
    """The small files in a server's folder, by which the host's processes tell each other of it."""

    # The id of the release that the unit is to run in place of the last good one.
    TRIAL = "trial"
    CONTAINER = "container"
    # Why the guard, the watchdog or a lost peer ended the engine.
    KILLED = "killed"
    # Which kind of failure that was.
    FAILURE = "failure"
    # While one of these exists, the front door sends clients elsewhere.
    WITHHELD = "withheld"
    SILENT = "silent"
    SOUR = "sour"
    # Docker or the host is about to stop.
    LEAVING = "leaving"
    # A model on demand is to give its room to another.
    YIELDING = "yielding"


class StartTimedOut(HostError):
    """The engine did not answer within timeouts.start."""


def scratch_of(slug: str) -> Path:
    """Return a server's folder under /run, so that a boot forgets any trial and starts the last good release."""
    return paths.RUN / f"servers/{slug}"


def _status_in(platform: Platform, file: Path) -> ServerStatus:
    text = platform.read(file)
    return {} if text is None else cast(ServerStatus, system.parse(text, file))


def no_service() -> Service:
    return Service(seconds=0, failures=0, failure=None, why="")


class Server:
    def __init__(self, platform: Platform, release: Release) -> None:
        self.platform, self.records = platform, Records(platform)
        self.release = release
        self.name, self.slug, self.policy = release["name"], release["slug"], release["policy"]
        self.is_worker, self.is_on_demand = is_worker(release), is_on_demand(release)
        self.unit = f"sparkfleet-server@{self.slug}.service"
        self.scratch = scratch_of(self.slug)
        self.status_file = self.scratch / "status.json"

    def flag(self, name: Flag) -> str | None:
        return self.platform.read(self.scratch / name)

    def set_flag(self, name: Flag, text: str) -> None:
        self.platform.write(self.scratch / name, text)

    def clear_flag(self, name: Flag) -> None:
        self.platform.remove(self.scratch / name)

    @property
    def key(self) -> str:
        given = self.release.get("secrets", {}).get(self.release["key_variable"])
        return given or self.platform.read(paths.KEY_FILE) or ""

    def endpoint(self, timeout: float) -> Endpoint:
        health = self.release.get("traits", {}).get("health", "/health")
        return self.platform.endpoint(self.release["port"], self.key, timeout, health)

    def status(self) -> ServerStatus:
        """Return what the supervisor last wrote."""
        return _status_in(self.platform, self.status_file)

    def set_status(self, status: ServerStatus) -> None:
        self.platform.write(self.status_file, json.dumps(status))

    def phase(self) -> Phase | None:
        return self.status().get("phase")

    def is_awake(self) -> bool:
        return self.phase() in _AWAKE

    def ledger(self) -> Ledger:
        return self.records.ledger(self.slug)

    def has_spent_budget(self) -> bool:
        ledger = self.ledger()
        # A start that is under way counts as a failure until it succeeds.
        return ledger["strikes"] > self.policy["watchdog"]["restarts"] and not self.is_awake()

    def is_wakeable(self) -> bool:
        """Say whether a request may start it: it has not failed its checks, nor too many starts."""
        return not (self.is_withheld() or self.has_spent_budget())

    def service(self) -> Service:
        return self.ledger()["service"].get(self.release["id"], no_service())

    def served_seconds(self) -> float:
        """Return how long this release has served here since its last failure."""
        status, seconds = self.status(), self.service()["seconds"]
        if status.get("release") != self.release["id"] or status["phase"] != Phase.SERVING:
            return seconds
        # An older supervisor counts nothing.
        return seconds + max(self.platform.time() - status.get("counted_until", status["since"]), 0)

    def host_trouble(self, docker_life: str) -> str:
        """Say what the host has done since `docker_life` that would end any release, if it has."""
        if self.platform.docker_life() != docker_life:
            return "Docker stopped or restarted"
        for folder in (self.release["data_dir"], str(paths.STATE)):
            if self.platform.free_bytes(folder) < _FULL_DISK:
                return f"the disk of {folder} is full"
        return ""

    def container(self) -> str:
        return self.flag(Flag.CONTAINER) or ""

    def is_on_trial(self) -> bool:
        return self.flag(Flag.TRIAL) is not None

    def is_withheld(self) -> bool:
        return self.flag(Flag.WITHHELD) is not None

    def is_swapped(self) -> bool:
        """Say whether someone else's container has this server's name. A start removes it."""
        return self.platform.has_foreign_container(self.slug)

    def owns_port(self) -> bool:
        if is_external(self.release):
            return True
        holder, container = self.platform.port_holder(self.release["port"]), self.container()
        return bool(holder and container and holder["container"] == container)

    def health(self, is_active: bool | None = None) -> Health:
        """Look at the server now. A caller that knows whether its unit is active spares the question."""
        status = self.status()
        found = self._health(status, is_active)
        if not self.is_on_demand or found == Health.HEALTHY:
            return found
        if self.records.state()["stopped"] or not self.is_wakeable():
            return found
        if found == Health.STARTING:
            return Health.LOADING
        # It can be stopped for another model while we look.
        is_lost = (
            status.get("phase") == Phase.SERVING and self.status() == status and self.platform.is_active(self.unit)
        )
        return found if is_lost and found == Health.UNRESPONSIVE else Health.ASLEEP

    def _health(self, status: ServerStatus, is_active: bool | None) -> Health:
        if status.get("release") != self.release["id"]:
            return Health.DOWN
        if is_active is None:
            is_active = self.platform.is_active(self.unit)
        if is_active and status["phase"] in (Phase.WAITING, Phase.STARTING):
            return Health.STARTING
        if not is_active or status["phase"] != Phase.SERVING:
            return Health.DOWN
        if self.is_worker or (self.owns_port() and self.endpoint(10).answers()):
            return Health.HEALTHY
        return Health.UNRESPONSIVE

    def counters(self, timeout: float) -> dict[str, float]:
        """Read the engine's counters. There are none if it has no metrics, or does not answer."""
        try:
            return counters.read(self.endpoint(timeout).text("/metrics"))
        except Fault:
            return {}

    def is_busy(self) -> bool:
        found = self.counters(2)
        return bool(found) and found["running"] + found["waiting"] > 0

    def stop(self) -> None:
        self.platform.stop_unit(self.unit)
        if self.is_awake():
            # Its supervisor died before it could say so.
            self.set_status({**self.status(), "phase": Phase.HALTED, "why": "its service was stopped"})
        self.clear_flag(Flag.TRIAL)

    def start(self, on_trial: bool = False) -> None:
        """Start the unit with a fresh restart budget: on this release if on trial, or else on the last good one."""
        ledger = self.ledger()
        ledger.update({"strikes": 0, "restarts": 0, "starting": "", "endangered": False, "retry_at": 0, "retries": 0})
        if on_trial:
            ledger["service"].pop(self.release["id"], None)
        self.records.save_ledger(self.slug, ledger)
        self.platform.remove(self.status_file)
        if on_trial:
            self.set_flag(Flag.TRIAL, self.release["id"])
        self.platform.start_unit(self.unit)

    def wake(self) -> None:
        """Start a model on demand, on the budget that it has left."""
        if self.platform.is_active(self.unit):
            self.stop()  # its last supervisor is about to end
        self.platform.remove(self.status_file)
        self.platform.start_unit(self.unit)

    def retry(self) -> None:
        """Give a server whose budget is spent one more start: now, or if it is on demand, at its next request."""
        ledger = self.ledger()
        ledger["strikes"], ledger["retry_at"] = self.policy["watchdog"]["restarts"], 0
        ledger["retries"] += 1
        self.stop()
        self.records.save_ledger(self.slug, ledger)
        if not self.is_on_demand:
            self.platform.start_unit(self.unit)

    def kill(self, failure: Failure, why: str) -> None:
        """End the engine's processes at once, and leave the reason for its supervisor."""
        try:
            self.set_flag(Flag.FAILURE, failure)
            self.set_flag(Flag.KILLED, why)
        finally:
            self.platform.kill_container(self.container())

    def _raise_if_over(self, status: ServerStatus, patient: bool) -> None:
        may_come_back = patient and not status.get("alone")
        if status.get("phase") == Phase.HALTED or (status.get("phase") == Phase.ENDED and not may_come_back):
            kind = StartTimedOut if status.get("ending") == Ending.TIMED_OUT else HostError
            raise kind(status["why"], self.log(status["since"]))

    def await_ready(self, say: Say, patient: bool = False) -> None:
        """Follow the supervisor until the engine answers. With patience, sit through restarts within the budget."""
        clock = self.platform
        began = looked = clock.monotonic()
        while (status := self.status()).get("phase") != Phase.SERVING:
            self._raise_if_over(status, patient)
            if clock.monotonic() - looked > 2:
                looked = clock.monotonic()
                if not self.platform.is_active(self.unit) and self.status() == status:
                    raise HostError("its service stopped during the start", self.log(status.get("since", 0)))
                say(f"{self.name}: {status.get('why') or 'loading'} ({(looked - began) // 10 * 10:.0f} s)")
            clock.sleep(0.02)

    def log(self, since: float = 0, lines: int = 600) -> str:
        """Return the end of the server's journal, with its secrets blanked."""
        return self.without_secrets(self.platform.journal(self.unit, since, lines))

    def without_secrets(self, text: str) -> str:
        for secret in (self.key, *self.release.get("secrets", {}).values()):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text


def last_good(platform: Platform, state: HostState | None = None) -> dict[str, Server]:
    """Return the servers of the last good set, by model. Without a `state`, the stored one is read."""
    records = Records(platform)
    releases = records.releases((state or records.state())["last_good"])
    return {name: Server(platform, release) for name, release in releases.items()}


def on_demand(platform: Platform, state: HostState | None = None) -> list[Server]:
    return [each for each in last_good(platform, state).values() if each.is_on_demand]


def slugs(platform: Platform) -> list[str]:
    """List every server that has been started since the boot."""
    return platform.names(paths.RUN / "servers")


def statuses(platform: Platform) -> list[ServerStatus]:
    return [_status_in(platform, scratch_of(slug) / "status.json") for slug in slugs(platform)]


def running(platform: Platform) -> list[Server]:
    """List every server that has a supervisor or a trial, whether or not the state still names it."""
    found = []
    for scratch in map(scratch_of, slugs(platform)):
        release_id = platform.read(scratch / Flag.TRIAL) or _status_in(platform, scratch / "status.json").get("release")
        if release_id and (release := Records(platform).find_release(release_id)):
            found.append(Server(platform, release))
    return found
