"""Closes a switch that has not succeeded: the way back to the last good set, from records alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ...contract.errors import HostError
from ...contract.release import Release
from ...contract.state import THE_HOST, Attempt, Event, Health, HostState, Quarantine, Step
from ...contract.units import now
from ...contract.words import Say
from ..base.platform import Platform
from ..base.records import Records
from . import door, events, server
from .server import Flag, Server
from .verification import verify

# If the host goes down in one of these steps, the release may be what took it down.
RISKY_STEPS = (Step.START, Step.VERIFY, Step.SOAK)


@contextmanager
def going_on(troubles: list[str], what: str) -> Iterator[None]:
    """Note a failure of the block in `troubles`, and go on: what follows matters more."""
    try:
        yield
    except (HostError, OSError) as error:
        troubles.append(f"{what}: {error}")


def summary(ids: dict[str, str]) -> str:
    return ", ".join(f"{name} {release_id}" for name, release_id in ids.items()) or "no models"


def enable_at_boot(platform: Platform, servers: Iterable[Server]) -> None:
    """Enable exactly these servers' units at boot, but for those that start on demand."""
    wanted, enabled = {each.unit for each in servers if not each.is_on_demand}, platform.servers_at_boot()
    if wanted - enabled:
        platform.set_at_boot(wanted - enabled, True)
    if enabled - wanted:
        platform.set_at_boot(enabled - wanted, False)


def quarantine(state: HostState, release: Release, why: str, by_policy: bool = False) -> None:
    """Forbid a release: under any policy, or only under the one by which it failed."""
    policy = release["policy_id"] if by_policy else None
    entry = Quarantine(model=release["name"], hardware=release["hardware"], at=now(), why=why, policy=policy)
    # Last, since the oldest are dropped.
    state["quarantine"].pop(release["id"], None)
    state["quarantine"][release["id"]] = entry


def _bring_back(each: Server, state: HostState, say: Say) -> None:
    say(f"{each.name}: restoring {each.release['id']}")
    earlier = state["verified"].pop(each.name, None)
    if each.ledger()["endangered"]:
        raise HostError("its last start endangered the host, so it stays stopped. `sparkfleet start` tries again")
    if each.health() not in (Health.HEALTHY, Health.STARTING, Health.LOADING):
        for warning in door.make_room(each.platform, server.on_demand(each.platform, state), say):
            say(warning)
        door.close(each)
        each.stop()
        each.start()
    each.await_ready(say, patient=True)
    state["verified"][each.name] = verify(each, earlier)
    if each.is_on_demand and not each.is_withheld():
        door.drain(each.platform, [each], say)
    door.hand_over(each)


class Restoration:
    """Goes back to the last good set. No one failure, not even of a write, keeps the other steps from being tried."""

    def __init__(self, platform: Platform, state: HostState, attempt: Attempt, say: Say) -> None:
        self.platform, self.state, self.attempt, self.say = platform, state, attempt, say
        # Why a model is not back; and what else went wrong.
        self.failures: list[str] = []
        self.warnings: list[str] = []

    def _save(self) -> None:
        with going_on(self.warnings, "the host's state could not be saved"):
            Records(self.platform).save_state(self.state, may_wait=True)

    def _stop_the_others(self) -> None:
        last_good = self.state["last_good"]
        others = [each for each in server.running(self.platform) if last_good.get(each.name) != each.release["id"]]
        with going_on(self.warnings, "the failed release was not drained"):
            # Only one that had passed its checks has had clients.
            self.warnings += door.drain(self.platform, [each for each in others if not each.is_withheld()], self.say)
        for each in others:
            with going_on(self.warnings, f"{each.name} {each.release['id']} could not be stopped"):
                each.stop()

    def _restore(self, each: Server) -> None:
        others = [name for name in self.state["unrestored"] if name != each.name]
        try:
            _bring_back(each, self.state, self.say)
        except (HostError, OSError) as error:
            self.failures.append(f"{each.name}: {error}")
            others += [] if each.ledger()["endangered"] else [each.name]
        self.state["unrestored"] = others

    def run(self) -> None:
        self.attempt["step"] = Step.RESTORE
        self.state["attempt"] = self.attempt
        self._save()
        self._stop_the_others()
        good = server.last_good(self.platform, self.state)
        for name, each in good.items():
            if name in self.attempt["touched"] and not self.state["stopped"]:
                self._restore(each)
        self.state["attempt"] = None
        self._save()
        with going_on(self.warnings, "the front door was not told"):
            door.refresh(self.platform)
        with going_on(self.warnings, "the units that start at boot could not be set"):
            enable_at_boot(self.platform, good.values())


def open_attempt(platform: Platform, by: str, target: dict[str, str], touched: list[str]) -> Attempt:
    boot, since = platform.boot_id(), platform.time()
    return Attempt(by=by, boot=boot, since=since, step=Step.DRAIN, target=target, touched=list(touched), suspects=[])


def restore_again(platform: Platform, state: HostState) -> bool:
    """Bring back the models that an earlier restore could not, and say whether all are back."""
    attempt = open_attempt(platform, THE_HOST, state["last_good"], state["unrestored"])
    state["unrestored"] = []
    restoration = Restoration(platform, state, attempt, lambda _: None)
    restoration.run()
    return not restoration.failures


def settle(platform: Platform, state: HostState) -> None:
    """Make the units and the front door agree with a state that has no open attempt."""
    for slug in server.slugs(platform):
        platform.remove(server.scratch_of(slug) / Flag.TRIAL)
    enable_at_boot(platform, server.last_good(platform, state).values())
    door.refresh(platform)


def recover(platform: Platform, say: Say) -> None:
    """Finish what a power cut or a killed process left open. The caller holds the switch lock."""
    records = Records(platform)
    state = records.state()
    if not (attempt := state["attempt"]):
        settle(platform, state)
        return
    troubles: list[str] = []
    why = f"the switch was interrupted at the step {attempt['step']}"
    if attempt["boot"] != platform.boot_id() and attempt["step"] in RISKY_STEPS:
        why = f"the host went down at the step {attempt['step']}"
        for release in filter(None, map(records.find_release, attempt["suspects"])):
            quarantine(state, release, why)
            with going_on(troubles, "its log could not be kept"):
                records.save_failure_log(release["id"], Server(platform, release).log(attempt["since"]))
    say(why)
    restoration = Restoration(platform, state, attempt, say)
    restoration.run()
    trouble = "; ".join(restoration.failures + restoration.warnings + troubles)
    events.tell(platform, Event.RECOVERED, "", f"{why}; back at {summary(state['last_good'])}. {trouble}".strip())
    if records.state()["attempt"]:
        raise HostError(f"{why}, and could not be closed: {trouble}")


@contextmanager
def switch_lock(platform: Platform, say: Say) -> Iterator[None]:
    """Be the only one to change this host's servers, starting from a state with no open attempt."""
    with platform.exclusive("switch"):
        recover(platform, say)
        yield
