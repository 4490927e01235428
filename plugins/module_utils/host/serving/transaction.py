"""The switch from one set of releases to another. It ends with the new set verified, or the old one restored."""

from __future__ import annotations

import time

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.memory import holder_label
from ...contract.release import group_of, is_external
from ...contract.state import quarantined
from ...contract.units import boot_id, now
from ...contract.words import Say
from ..base import containers, processes, records, system
from ..fetching import weights
from ..measuring import benchmark
from . import door, members, server
from .server import Server

# If the host goes down in one of these steps, the release may be what took it down.
RISKY_STEPS = ("start", "verify", "soak")


def _summary(ids: dict[str, str]) -> str:
    return ", ".join(f"{name} {release_id}" for name, release_id in ids.items()) or "no models"


def enable_at_boot(servers: list[Server]) -> None:
    """Without a reload, which can take the GPU away from other people's containers."""
    wanted, enabled = (
        {each.unit for each in servers},
        {link.name for link in server.AT_BOOT.glob("sparkfleet-server@*")},
    )
    for verb, units in (("enable", wanted - enabled), ("disable", enabled - wanted)):
        if units:
            system.run("systemctl", verb, "--no-reload", *sorted(units))


def _quarantine(state: Doc, release: Doc, why: str, log: str, by_policy: bool = False) -> None:
    entry = {"model": release["name"], "hardware": release["hardware"], "at": now(), "why": why}
    state["quarantine"][release["id"]] = {**entry, "policy": release["policy_id"] if by_policy else None}
    system.write(paths.STATE / "logs" / f"{release['id']}.log", log + "\n")


def restore(state: Doc, say: Say) -> str:
    """Close the open attempt by going back to the last good set, from records alone. Returns what went wrong."""
    touched, troubles = state["attempt"]["touched"], []
    state["attempt"]["step"] = "restore"
    records.save_state(state)
    others = [each for each in server.running() if state["last_good"].get(each.name) != each.release["id"]]
    # Only one that failed its soak has had clients.
    door.drain([each for each in others if not each.withheld.exists()], say)
    for other in others:
        other.stop()
    good = server.last_good(state)
    for name in [name for name in good if name in touched and not state["stopped"]]:
        say(f"{name}: restoring {good[name].release['id']}")
        try:
            if good[name].health() not in ("healthy", "starting"):
                door.close(good[name])
                good[name].stop()
                good[name].start()
            good[name].await_ready(say, patient=True)
            state["verified"][name] = good[name].verify()
            door.admit(good[name])
        except HostError as error:
            state["verified"].pop(name, None)
            troubles.append(f"{name}: {error}")
    state["attempt"] = None
    records.save_state(state)
    enable_at_boot(list(good.values()))
    return "; ".join(troubles)


def settle(state: Doc) -> None:
    """Make the units agree with a committed record."""
    good = list(server.last_good(state).values())
    for trial in (paths.RUN / "servers").glob("*/trial"):
        trial.unlink()
    enable_at_boot(good)


def recover(say: Say) -> None:
    """Finish what a power cut or a killed process left open. The caller holds the switch lock."""
    state = records.state()
    if not (attempt := state["attempt"]):
        return settle(state)
    why = f"the switch was interrupted at the step {attempt['step']}"
    if attempt["boot"] != boot_id() and attempt["step"] in RISKY_STEPS:
        why = f"the host went down at the step {attempt['step']}"
        for release_id in attempt["suspects"]:
            release = records.release(release_id)
            _quarantine(state, release, why, Server(release).log(attempt["since"]))
    say(why)
    trouble = restore(state, say)
    records.note("recovered", attempt["by"], f"{why}; back at {_summary(state['last_good'])}. {trouble}".strip())
    return None


class Switch:
    """`request` has `releases` (whole, or only the `id` of a stored one), `by`, and the options read below."""

    def __init__(self, request: Doc, say: Say) -> None:
        self.request, self.say = request, say
        self.state = records.state()
        self.old = server.last_good(self.state)
        self.new: dict[str, Server] = {}
        for given in request["releases"]:
            secrets = request.get("secrets", {}).get(given["id"], {})
            release = {**given, "secrets": secrets} if "argv" in given else records.release(given["id"])
            self.new[release["name"]] = Server(release)
        self.target = {name: each.release["id"] for name, each in self.new.items()}
        self.changed = [name for name in self.target if self.target[name] != self.state["last_good"].get(name)]
        self.removed = [name for name in self.old if name not in self.new]
        self.health = {name: self.old[name].health() for name in self.new if name not in self.changed}
        self.repaired = [name for name, health in self.health.items() if health not in ("healthy", "starting")]
        self.verified: dict[str, Doc] = {}
        self.current: Server | None = None
        self.gate = benchmark.Gate(request.get("gate"), say)

    def refuse_what_cannot_work(self) -> None:
        ours = [each for each in self.old.values() if not is_external(each.release)]
        freed = {each.release["port"] for each in ours if each.owns_port() or each.impostor()}
        for name in self.changed + self.repaired:
            release = self.new[name].release
            held = quarantined(self.state, release)
            if held and name in self.changed and not self.request.get("retry"):
                raise HostError(f"{name}: release {release['id']} is quarantined: {held['why']}")
            if is_external(release):
                continue
            if not containers.image(containers.tag(release["image"]["digest"])) or not weights.present(release):
                raise HostError(f"{name}: the image or the weights are not on the host. Run site.yml with no tags.")
            holder = processes.listeners([release["port"]]).get(release["port"])
            if holder and release["port"] not in freed:
                raise HostError(f"{name}: port {release['port']} is held by {holder_label(holder)}")

    def step(self, step: str, subject: Server | None = None) -> None:
        """Written before the step is taken, so that a host that freezes knows afterwards what it was doing."""
        self.current = subject
        names = [subject.name] if subject else self.changed
        suspects = [self.target[name] for name in names if name in self.changed]
        self.state["attempt"].update(step=step, suspects=suspects)
        records.save_state(self.state)
        self.say(f"{subject.name}: {step}" if subject else step)

    def baseline(self, name: str) -> float:
        """The speed to compare with. Other weights under the same name have a speed of their own."""
        before = self.old.get(name)
        if not before or before.release["model"] != self.new[name].release["model"]:
            return 0
        return self.state["verified"].get(name, {}).get("tok_s", 0)

    def replace(self) -> None:
        leaving = [self.old[name] for name in self.removed + self.changed + self.repaired if name in self.old]
        for name in [name for name in self.changed if group_of(self.new[name].release)]:
            self.step("agree")
            members.agree(self.new[name].release, self.say)
        if leaving:
            self.step("drain")
            door.drain(leaving, self.say)
            self.gate.measure_old([each for each in leaving if each.name in self.changed])
            self.step("stop")
        for each in leaving:
            each.stop()
        # A shared model comes last, so that little can fail here once the other hosts have kept it.
        for name in sorted(self.repaired + self.changed, key=lambda name: bool(group_of(self.new[name].release))):
            each = self.new[name]
            records.save_release(each.release)
            self.step("start", each)
            door.close(each)
            each.start(on_trial=name in self.changed)
            each.await_ready(self.say)
            self.step("verify", each)
            self.verified[name] = each.verify(self.baseline(name) if name in self.changed else 0)
            self.gate.judge(each)
            door.admit(each)
        self.confirm_alive()
        if self.request.get("soak") and self.changed:
            self.soak(self.request["soak"])
        for worker in [self.new[name] for name in self.changed if self.new[name].is_worker]:
            self.step("verify", worker)
            members.await_verdict(worker.release, self.say)

    def confirm_alive(self) -> None:
        """One that passed its checks may since have died, perhaps of the next one's start."""
        for name in self.changed:
            self.current = self.new[name]
            self.current.await_ready(self.say)

    def soak(self, seconds: float) -> None:
        self.step("soak")
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.confirm_alive()
            time.sleep(0.2)
        for name in self.changed:
            self.current = self.new[name]
            self.verified[name] = self.current.verify(self.baseline(name))

    def commit(self) -> None:
        state = self.state
        enable_at_boot([*self.old.values(), *self.new.values()])
        if self.target != state["last_good"]:
            state["previous"] = state["last_good"] or state["previous"]
            state["rollout"] = self.request["rollout"]
        state["verified"] = {name: self.verified.get(name, state["verified"].get(name, {})) for name in self.new}
        state["quarantine"] = {key: why for key, why in state["quarantine"].items() if key not in self.target.values()}
        state.update(last_good=self.target, attempt=None)
        if self.request.get("hold"):
            state["hold"] = {"by": self.request["by"], "at": now()}
        records.save_state(state)
        settle(state)
        for name in self.changed:
            # One that died just now, still on trial, was not restarted by its unit.
            if self.new[name].status().get("phase") == "halted":
                self.new[name].stop()
                self.new[name].start()
        event = self.request.get("event") or ("deployed" if self.changed + self.removed else "repaired")
        records.note(event, self.request["by"], _summary(self.target))

    def undo(self, error: Exception) -> Doc:
        culprit, log = self.current, getattr(error, "log", "")
        why = str(error) if isinstance(error, HostError) else f"{type(error).__name__}: {error}"
        result: Doc = {"error": why, "log": log}
        if culprit:
            result.update(model=culprit.name, release=culprit.release["id"])
            # A release that never got to run, for want of memory or a port, is not to blame.
            # Nor does a worker judge: its leader does.
            if culprit.name in self.changed and culprit.status().get("launched") and not culprit.is_worker:
                by_policy = self.state["attempt"]["step"] != "start" or "timeouts.start" in why
                _quarantine(self.state, culprit.release, why, log, by_policy)
                result["quarantined"] = True
            if culprit.name in self.repaired:
                self.state["attempt"]["touched"].remove(culprit.name)
                self.state["verified"].pop(culprit.name, None)
        result["restored"] = [name for name in self.state["attempt"]["touched"] if name in self.old]
        result["restore_error"] = restore(self.state, self.say)
        records.note("failed", self.request["by"], f"{_summary(self.target)}: {why}")
        return result

    def recheck(self, name: str) -> None:
        """Verify a server that keeps running: its checks or its policy changed, or someone asked."""
        each = self.new[name]
        self.say(f"{name}: verify")
        try:
            each.await_ready(self.say)
            self.state["verified"][name] = each.verify()
            records.save_release(each.release)
            door.admit(each)
        except HostError:
            self.state["verified"].pop(name, None)
            raise
        finally:
            records.save_state(self.state)

    def run(self) -> Doc:
        self.refuse_what_cannot_work()
        touched = self.removed + self.changed + self.repaired
        if touched:
            started = {"by": self.request["by"], "boot": boot_id(), "since": time.time()}
            started["groups"] = [group_of(self.new[name].release) for name in self.changed]
            self.state["attempt"] = {**started, "target": self.target, "touched": list(touched), "suspects": []}
            try:
                self.replace()
            except Exception as error:  # whatever it was, the host must not be left dark
                return {"changed": True, **self.undo(error)}
            self.commit()
        updated = False
        for name, each in self.new.items():
            stale = self.state["verified"].get(name, {}).get("policy") != each.release["policy_id"]
            stale |= each.withheld.exists() or name in self.request.get("recheck", [])
            if name not in touched and (stale or self.request.get("verify") or self.health[name] == "starting"):
                updated |= stale
                try:
                    self.recheck(name)
                except HostError as error:
                    return {"changed": bool(touched), "error": str(error), "log": error.log, "model": name}
        return {"changed": bool(touched) or updated, "notes": self.gate.notes}


def switch(request: Doc, say: Say) -> Doc:
    say("waiting for an earlier switch to finish")
    with system.exclusive("switch"):
        recover(say)
        return Switch(request, say).run()
