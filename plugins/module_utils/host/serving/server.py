"""One model's server, as the transaction and the inspection see it from outside."""

from __future__ import annotations

import secrets
import time
from pathlib import Path

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.memory import chosen_cards
from ...contract.release import is_external, is_worker, peers_of
from ...contract.units import now
from ...contract.words import Say
from ...endpoint import checks, counters
from ...endpoint.client import Endpoint, Fault
from ..base import containers, processes, records, system
from ..probing import gpus, memory
from . import members

AT_BOOT = Path("/etc/systemd/system/multi-user.target.wants")


def ensure_key() -> None:
    if not system.read(paths.KEY_FILE):
        system.write(paths.KEY_FILE, f"sk-{secrets.token_hex(24)}\n")


class Server:
    def __init__(self, release: Doc) -> None:
        self.release = release
        self.name: str = release["name"]
        self.slug: str = release["slug"]
        self.policy: Doc = release["policy"]
        self.is_worker = is_worker(release)
        self.unit = f"sparkfleet-server@{self.slug}.service"
        # Under /run, so that a boot forgets any trial and starts the last good release.
        self.scratch: Path = paths.RUN / "servers" / self.slug
        self.trial = self.scratch / "trial"
        # While either exists, the front door sends clients elsewhere.
        self.withheld, self.silent = self.scratch / "withheld", self.scratch / "silent"

    @property
    def key(self) -> str:
        return self.release.get("secrets", {}).get(self.release["key_variable"]) or system.read(paths.KEY_FILE)

    def endpoint(self, timeout: float) -> Endpoint:
        health = self.release.get("traits", {}).get("health", "/health")
        return Endpoint(f"http://127.0.0.1:{self.release['port']}/v1", self.key, timeout, health)

    def status(self) -> Doc:
        """What the supervisor last wrote: the release, the phase, and why if it has ended."""
        return system.load(self.scratch / "status.json")

    def container(self) -> str:
        return system.read(self.scratch / "container")

    def impostor(self) -> str:
        """A container that someone else started under this server's name. A start removes it."""
        found = containers.ask(f"/containers/sparkfleet-{self.slug}/json") or {}
        is_ours = not found or containers.LABEL in (found["Config"].get("Labels") or {})
        return "" if is_ours else str(found["Id"])

    def owns_port(self) -> bool:
        if is_external(self.release):
            return True
        holder = processes.listeners([self.release["port"]]).get(self.release["port"], {})
        return bool(self.container()) and holder.get("container") == self.container()

    def health(self, active: bool | None = None) -> str:
        """healthy, starting, unresponsive or down."""
        status = self.status()
        if status.get("release") != self.release["id"] or not (
            system.is_active(self.unit) if active is None else active
        ):
            return "down"
        if status["phase"] in ("waiting", "starting"):
            return "starting"
        if status["phase"] != "serving":
            return "down"
        return "healthy" if self.is_worker or (self.owns_port() and self.endpoint(10).answers()) else "unresponsive"

    def activity(self, timeout: float) -> tuple[float, float] | None:
        """Open requests, and a figure that changes as long as the engine works."""
        found = self.counters(timeout)
        return (found["running"] + found["waiting"], found["work"]) if found else None

    def counters(self, timeout: float) -> dict[str, float]:
        try:
            return counters.read(self.endpoint(timeout).text("/metrics"))
        except Fault:
            return {}

    def is_busy(self) -> bool:
        return bool((self.activity(2) or (0, 0))[0])

    def drain(self) -> None:
        deadline = time.monotonic() + self.policy["timeouts"]["drain"]
        while time.monotonic() < deadline and self.is_busy():
            time.sleep(0.2)

    def stop(self) -> None:
        system.run("systemctl", "stop", self.unit, timeout=None)
        system.attempt("systemctl", "reset-failed", self.unit)
        self.trial.unlink(missing_ok=True)

    def start(self, on_trial: bool = False) -> None:
        records.update_ledger(self.slug, strikes=0, restarts=0)
        (self.scratch / "status.json").unlink(missing_ok=True)
        if on_trial:
            system.write(self.trial, self.release["id"])
        system.run("systemctl", "start", self.unit, timeout=None)

    def await_ready(self, say: Say, patient: bool = False) -> None:
        """Follow the supervisor until the engine answers. With patience, sit through restarts within the budget."""
        began, looked = time.monotonic(), time.monotonic()
        while (status := self.status()).get("phase") != "serving":
            may_come_back = patient and not status.get("alone")
            if status.get("phase") == "halted" or (status.get("phase") == "ended" and not may_come_back):
                raise HostError(status["why"], self.log(status["since"]))
            if time.monotonic() - looked > 2:
                looked = time.monotonic()
                if not system.is_active(self.unit) and self.status() == status:
                    raise HostError("its service stopped during the start", self.log(status.get("since", 0)))
                say(f"{self.name}: {status.get('why') or 'loading'} ({(looked - began) // 10 * 10:.0f} s)")
            time.sleep(0.05)

    def log(self, since: float = 0, lines: int = 600) -> str:
        text = system.journal(self.unit, since, lines)
        for secret in (self.key, *self.release.get("secrets", {}).values()):
            text = text.replace(secret, "***") if len(secret) >= 6 else text
        return text

    def _clock_trouble(self) -> str:
        for card in chosen_cards(gpus.cards()[0], self.release["devices"])[:1]:
            if card["mhz"] and card["max_mhz"] and card["mhz"] < card["max_mhz"] * 0.35:
                return (
                    f"The GPU ran at {card['mhz']} of {card['max_mhz']} MHz under load. "
                    "Unless its clock is capped, shut down and unplug the power for some minutes"
                )
        return ""

    def verify(self, last_good_tok_s: float = 0) -> Doc:
        release = self.release
        facts = self._check_leader() if self.is_worker else self._run_checks(last_good_tok_s)
        if release.get("expected_kv_gib"):
            facts["kv_gib"] = memory.logged_cache(self.log(self.status().get("since", 0), 5000))
        facts["driver"] = gpus.loaded_driver() if release["devices"] else ""
        return {"release": release["id"], "policy": release["policy_id"], "at": now(), **facts}

    def _check_leader(self) -> Doc:
        for name, address in peers_of(self.release).items():
            if not members.serves(members.ask(address), self.release):
                raise HostError(f"its leader {name} does not serve this release")
        return {"checks": [{"name": "leader", "status": "pass", "detail": ""}]}

    def _run_checks(self, last_good_tok_s: float) -> Doc:
        """Raises if one fails, or if anything but its container could have answered."""
        release, container, since = self.release, self.container(), self.status().get("since", 0)
        session = checks.Session(self.endpoint(self.policy["timeouts"]["request"]), self.name, release["task"])
        session.names, session.last_good_tok_s = list(release["aliases"]), last_good_tok_s
        session.read_clock = self._clock_trouble if release["devices"] else None
        session.is_shared = self.is_busy
        results = checks.verify(session, self.policy["checks"])
        # The checks only see that it has gone.
        if why := system.read(self.scratch / "killed"):
            raise HostError(why, self.log(since))
        for result in results:
            if result["status"] == "fail":
                raise HostError(f"the check {result['name']} failed: {result['detail']}", self.log(since))
        if self.container() != container or not self.owns_port():
            raise HostError("its container did not last through the checks", self.log(since))
        return {"checks": results, **session.figures}


def last_good(state: Doc) -> dict[str, Server]:
    return {name: Server(release) for name, release in records.releases(state["last_good"]).items()}


def running() -> list[Server]:
    """Every server that has a supervisor or a trial, whether or not the record still names it."""
    found = []
    for folder in sorted((paths.RUN / "servers").glob("*")):
        release_id = system.read(folder / "trial") or system.load(folder / "status.json").get("release")
        if release_id and (paths.STATE / "releases" / f"{release_id}.json").exists():
            found.append(Server(records.release(release_id)))
    return found
