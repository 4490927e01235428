"""The switch from one set of releases to another. It ends with the new set verified, or the old one restored."""

from __future__ import annotations

from typing import cast

from ...contract import changes
from ...contract.errors import HostError
from ...contract.jobs import JobResult, SwitchRequest
from ...contract.memory import holder_label
from ...contract.release import Release, group_of, is_external
from ...contract.state import Event, Health, HostState, Mark, Rollout, Step, Verified, kept_releases, quarantined
from ...contract.status import Ending, Phase
from ...contract.units import now
from ...contract.words import Say
from ..base.platform import Launcher
from ..base.records import Records
from . import door, events, members, probation, recovery, server
from .gate import Gate
from .launching import LAUNCHER
from .neighbours import Neighbours
from .recovery import going_on, summary
from .server import Server, StartTimedOut
from .verification import baseline, speculation, verify


def _requested(request: SwitchRequest, records: Records) -> list[Release]:
    """Return the requested releases whole: with their secrets, or from the host's records if only an id was sent."""
    releases: list[Release] = []
    for given in request["releases"]:
        if "argv" in given:
            releases.append({**cast(Release, given), "secrets": request.get("secrets", {}).get(given["id"], {})})
        else:
            releases.append(records.release(given["id"]))
    return releases


class Switch:
    """One switch. The caller holds the switch lock."""

    def __init__(self, platform: Launcher, request: SwitchRequest, say: Say) -> None:
        self.platform, self.records, self.request, self.say = platform, Records(platform), request, say
        self.state = self.records.state()
        self.old = server.last_good(platform, self.state)
        self.new = {each["name"]: Server(platform, each) for each in _requested(request, self.records)}
        self.target = {name: each.release["id"] for name, each in self.new.items()}
        # One whose record is lost starts again too.
        stored = {name: each.release["id"] for name, each in self.old.items()}
        self.changed = [name for name in self.target if self.target[name] != stored.get(name)]
        self.removed = [name for name in self.old if name not in self.new]
        # Of the models whose release stays.
        self.health = {name: self.old[name].health() for name in self.new if name not in self.changed}
        self.repaired = [name for name in self.health if self.needs_start(name)]
        self.touched = self.removed + self.changed + self.repaired
        self.is_repair = not (self.changed or self.removed)
        self.attempt = recovery.open_attempt(platform, request["by"], self.target, self.touched)
        self.attempt["groups"] = [group_of(self.new[name].release) for name in self.changed]
        self.docker_life = ""
        self.verified: dict[str, Verified] = {}
        # The server that is blamed if something fails now.
        self.current: Server | None = None
        self.neighbours = Neighbours([])
        self.warnings: list[str] = []
        self.gate = Gate(request.get("gate"), say)

    def needs_start(self, name: str) -> bool:
        """Say whether a server whose release stays has to be started: it is down, or is on demand and to be checked."""
        old, new, health = self.old[name], self.new[name], self.health[name]
        if health in (Health.DOWN, Health.UNRESPONSIVE):
            return True
        if not (old.is_on_demand or new.is_on_demand):
            return False
        is_asked_for = name == self.request.get("awake") and (health == Health.ASLEEP or self.changed)
        is_due = self.is_stale(new) or self.request.get("verify") or name in self.state["unrestored"]
        return bool(is_asked_for or is_due or old.is_on_demand != new.is_on_demand)

    def lasting(self, names: list[str]) -> list[Server]:
        """Return those of these models' new servers that go on running after their checks."""
        return [
            self.new[name] for name in names if not self.new[name].is_on_demand or name == self.request.get("awake")
        ]

    def refuse_what_cannot_work(self) -> None:
        """Raise, before anything is stopped, if a release that is to start could not."""
        ours = [each for each in (*self.old.values(), *self.new.values()) if not is_external(each.release)]
        freed = {each.release["port"] for each in ours if each.owns_port() or each.is_swapped()}
        for name in self.changed + self.repaired:
            release = self.new[name].release
            entry = quarantined(self.state, release)
            if entry and name in self.changed and not self.request.get("retry"):
                raise HostError(f"{name}: release {release['id']} is quarantined: {entry['why']}")
            if not is_external(release):
                self._require_room(release, freed)

    def _require_room(self, release: Release, freed_ports: set[int]) -> None:
        name, port = release["name"], release["port"]
        if not self.platform.is_staged(release):
            raise HostError(f"{name}: the image or the weights are not on the host. Run site.yml with no tags.")
        holder = self.platform.port_holder(port)
        if holder and port not in freed_ports:
            raise HostError(f"{name}: port {port} is held by {holder_label(holder)}")

    def suspects(self, names: list[str]) -> list[str]:
        """Return those of these models' releases that would be to blame if the host went down now."""
        return [self.target[name] for name in names if name in self.changed]

    def step(self, step: Step, subject: Server | None = None) -> None:
        """Record a step before it is taken, so that a host that freezes knows afterwards what it was doing."""
        self.current = None
        self.attempt["step"] = step
        self.attempt["suspects"] = self.suspects([subject.name] if subject else self.changed)
        self.state["attempt"] = self.attempt
        # A repair changes no release, and has to work on a full disk.
        self.records.save_state(self.state, may_wait=self.is_repair)
        self.current = subject
        if subject:
            self.say(f"{subject.name}: {step}")
        else:
            self.say(step)

    def speed_to_keep(self, name: str) -> float:
        """Return the speed to which a new release is held, or 0. Other weights have a speed of their own."""
        before = self.old.get(name)
        if name not in self.changed or not before or before.release["model"] != self.new[name].release["model"]:
            return 0
        # The check's counting is easy to draft, so it would be many times slower with less speculation.
        if speculation(before.release) != speculation(self.new[name].release):
            return 0
        return baseline(self.state["verified"].get(name, {}))

    def check(self, each: Server) -> None:
        earlier = self.verified.get(each.name) or self.state["verified"].get(each.name)
        self.verified[each.name] = verify(each, earlier, self.speed_to_keep(each.name))

    def stop_old(self) -> None:
        for name in self.changed:
            if group_of(self.new[name].release):
                self.step(Step.AGREE)
                members.agree(self.platform, self.new[name].release, self.say)
        leaving = [self.old[name] for name in self.touched if name in self.old]
        # Whatever starts may need the room of those that run on demand.
        starts = self.changed or self.repaired
        others = [each for each in self.old.values() if starts and each.is_on_demand and each not in leaving]
        if not (leaving or others):
            return
        self.step(Step.DRAIN)
        self.warnings += door.make_room(self.platform, others, self.say)
        self.warnings += door.drain(self.platform, leaving, self.say)
        self.gate.measure_old([each for each in leaving if each.name in self.changed])
        self.step(Step.STOP)
        for each in leaving:
            each.stop()

    def start_new(self, each: Server) -> None:
        self.current = None
        if each.release != self.records.find_release(each.release["id"]):
            self.records.save_release(each.release)
        self.step(Step.START, each)
        door.close(each)
        if each.name not in self.old:
            each.stop()  # it may be running from a record that is lost
        each.start(on_trial=each.name in self.changed)
        each.await_ready(self.say)
        self.step(Step.VERIFY, each)
        self.check(each)
        self.gate.judge(each)
        self.neighbours.confirm()
        if each.name == self.request.get("awake"):
            door.admit(each)
        else:
            door.hand_over(each)

    def confirm_alive(self) -> None:
        """Raise if a server has died since it passed its checks, perhaps of the next one's start."""
        for each in self.lasting(self.changed + self.repaired):
            self.current = each
            each.await_ready(self.say)
        self.current = None

    def soak(self, seconds: float) -> None:
        self.step(Step.SOAK)
        deadline = self.platform.monotonic() + seconds
        while self.platform.monotonic() < deadline:
            self.confirm_alive()
            self.platform.sleep(0.2)
        for each in self.lasting(self.changed):
            self.current = each
            self.check(each)
        self.current = None
        self.neighbours.confirm()

    def replace(self) -> None:
        """Take every step up to the commit."""
        self.docker_life = self.platform.docker_life()
        starting = [self.new[name] for name in self.repaired + self.changed]
        if starting:
            kept = [self.old[name] for name, health in self.health.items() if health == Health.HEALTHY]
            self.neighbours = Neighbours([each for each in kept if not each.is_on_demand])
        self.stop_old()
        # Those on demand are checked beside those that are always on.
        # A shared model comes last, so that little can fail here once the other hosts have kept it.
        starting.sort(key=lambda each: (each.is_on_demand, each.name == self.request.get("awake")))
        for each in sorted(starting, key=lambda each: bool(group_of(each.release))):
            self.start_new(each)
        self.confirm_alive()
        if self.request.get("soak") and self.lasting(self.changed):
            self.soak(self.request["soak"])
        for name in self.changed:
            if self.new[name].is_worker:
                self.step(Step.VERIFY, self.new[name])
                members.await_verdict(self.platform, self.new[name].release, self.say)

    def rollout(self) -> Rollout:
        """Return the new set's rollout. That of a rollback names the commit under which its releases last served."""
        rollout = self.request["rollout"].copy()
        if self.request.get("hold"):
            returning = [self.target[name] for name in self.changed or self.target]
            rollout["commit"] = self.state["commits"].get(returning[0], "") if returning else ""
        return rollout

    def commits(self) -> dict[str, str]:
        """Return the commit under which each kept release last served, now that the last good set is left."""
        state, kept = self.state, kept_releases(self.state)
        earlier = {release_id: commit for release_id, commit in state["commits"].items() if release_id in kept}
        ending = state["rollout"].get("commit", "") if state["rollout"] else ""
        return earlier | dict.fromkeys(state["last_good"].values(), ending)

    def committed_state(self) -> HostState:
        before, state = self.state, self.state.copy()
        if self.target != before["last_good"]:
            state["previous"] = before["last_good"] or before["previous"]
            state["is_rolled_back"] = bool(self.request.get("hold"))
            state["rollout"], state["commits"] = self.rollout(), self.commits()
        # A rollback is a person's choice, which the host does not overrule.
        is_watched = not self.request.get("hold") and events.settings(self.platform)["probation_hours"] > 0
        state["probation"] = probation.entries_after(before, self.target, is_watched)
        state["unrestored"] = [name for name in before["unrestored"] if name in self.new and name not in self.touched]
        state["last_good"], state["attempt"] = self.target, None
        state["verified"] = {name: self.verified.get(name, before["verified"].get(name, {})) for name in self.new}
        state["quarantine"] = {key: why for key, why in before["quarantine"].items() if key not in self.target.values()}
        if self.request.get("hold"):
            state["hold"] = Mark(by=self.request["by"], at=now())
        return state

    def commit(self) -> None:
        """Record the new set as last good. The one write of the state decides: until it succeeds, all is undone."""
        self.current = None
        # Both sets, since a boot just now may find either state.
        recovery.enable_at_boot(self.platform, [*self.old.values(), *self.new.values()])
        state = self.committed_state()
        self.records.save_state(state, may_wait=self.is_repair)
        self.state = state

    def tidy(self) -> None:
        """Do what follows from a commit. A failure here leaves the new set serving, and so is only a warning."""
        with going_on(self.warnings, "the release is kept, but its units could not be set in order; run this again"):
            recovery.settle(self.platform, self.state)
            for each in self.lasting(self.changed):
                # One that died just now, still on trial, was not restarted by its unit.
                if each.phase() == Phase.HALTED:
                    each.stop()
                    each.start()
        usual = Event.REPAIRED if self.is_repair else Event.DEPLOYED
        self.note(self.request.get("event", usual), summary(self.target))

    def note(self, event: Event, detail: str) -> None:
        old = {name: each.release for name, each in self.old.items()}
        new = {name: each.release for name, each in self.new.items()}
        with going_on(self.warnings, "the history could not be written"):
            self.records.note(event, self.request["by"], detail, changes.of_sets(old, new))

    def is_at_fault(self, culprit: Server, error: Exception) -> bool:
        """Say whether a failure is the new release's own.

        It is not if the engine never got to run, for want of memory or a port, or if the host failed us. Nor does a
        worker judge: its leader does.
        """
        if culprit.name not in self.changed or culprit.is_worker or isinstance(error, OSError):
            return False
        if trouble := culprit.host_trouble(self.docker_life):
            self.warnings.append(f"{trouble} during the switch, so the release is not quarantined")
            return False
        status = culprit.status()
        has_run = status.get("release") == culprit.release["id"] and status["launched"]
        return has_run and status.get("ending") != Ending.HOST_FAILED

    def blame(self, culprit: Server, error: Exception, result: JobResult) -> None:
        result["model"], result["release"] = culprit.name, culprit.release["id"]
        if self.is_at_fault(culprit, error):
            by_policy = self.attempt["step"] != Step.START or isinstance(error, StartTimedOut)
            recovery.quarantine(self.state, culprit.release, result["error"], by_policy)
            result["quarantined"] = True
            with going_on(self.warnings, "its log could not be kept"):
                self.records.save_failure_log(culprit.release["id"], result["log"])
        if culprit.name in self.repaired:
            # It is the last good release that has just failed, so there is nothing to go back to.
            self.attempt["touched"].remove(culprit.name)
            self.state["verified"].pop(culprit.name, None)

    def undo(self, error: Exception) -> JobResult:
        result = JobResult(changed=True, error=f"{type(error).__name__}: {error}", log="")
        if isinstance(error, HostError):
            result["error"], result["log"] = str(error), error.log
        if self.current:
            self.blame(self.current, error, result)
        failed_on_demand = [self.current] if self.current and self.current.is_on_demand else []
        for each in self.neighbours.silenced + failed_on_demand:
            with going_on(self.warnings, f"{each.name} could not be stopped"):
                each.stop()
        self.attempt["touched"] += [each.name for each in self.neighbours.ended()]
        restoration = recovery.Restoration(self.platform, self.state, self.attempt, self.say)
        restoration.run()
        self.note(Event.FAILED, f"{summary(self.target)}: {result['error']}")
        result["restored"] = [name for name in self.attempt["touched"] if name in self.old]
        result["restore_error"] = "; ".join(restoration.failures)
        result["warnings"] = self.warnings + restoration.warnings
        return result

    def is_stale(self, each: Server) -> bool:
        """Say whether a server that keeps running has yet to pass the checks that it now has."""
        passed = self.state["verified"].get(each.name, {}).get("policy")
        return passed != each.release["policy_id"] or each.is_withheld() or each.name in self.request.get("recheck", [])

    def recheck(self, each: Server) -> None:
        """Verify a server that keeps running: its checks or its policy changed, or someone asked."""
        self.say(f"{each.name}: verify")
        earlier = self.state["verified"].pop(each.name, None)
        try:
            each.await_ready(self.say)
            verified = verify(each, earlier)
            if each.release != self.old[each.name].release:
                self.records.save_release(each.release)
            self.state["verified"][each.name] = verified
            self.state["unrestored"] = [name for name in self.state["unrestored"] if name != each.name]
            door.admit(each)
        finally:
            self.records.save_state(self.state, may_wait=True)

    def run(self) -> JobResult:
        self.refuse_what_cannot_work()
        if self.touched:
            try:
                self.replace()
                self.commit()
            except Exception as error:  # whatever it was, the host must not be left dark
                return self.undo(error)
            self.tidy()
        warnings = self.warnings + self.gate.warnings
        result = JobResult(changed=bool(self.touched), notes=self.gate.notes, warnings=warnings)
        for name, each in self.new.items():
            if name in self.touched or each.is_on_demand:
                continue
            is_stale = self.is_stale(each)
            if is_stale or self.request.get("verify") or self.health[name] == Health.STARTING:
                try:
                    self.recheck(each)
                except HostError as error:
                    return {**result, "error": str(error), "log": error.log, "model": name}
                result["changed"] |= is_stale
        return result


def switch(request: SwitchRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    say("waiting for an earlier switch to finish")
    with recovery.switch_lock(platform, say):
        return Switch(platform, request, say).run()
