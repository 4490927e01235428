"""Tries other settings of one server, one setting at a time, and puts the original back whatever happens."""

import os
import signal
import threading
import time
from types import FrameType

from ...contract.errors import HostError
from ...contract.state import Event, Health, HostState, Step, kept_releases
from ...contract.tuning import Trial, TuningRequest, TuningResult, choice_key
from ...contract.words import Say
from ...endpoint import load
from ...endpoint.client import Fault
from ..base import jobs, lease
from ..base.records import Records
from ..serving import door, recovery, server, verification
from ..serving.launching import LAUNCHER
from ..serving.server import Server

ROUNDS = 3
LEAST_GAIN = 0.03
# The controller asks every few seconds.
ABANDONED_SECONDS = 20


class Interrupted(Exception):
    """The controller has gone, or the job was stopped."""


def _interrupt(_signal: int, _frame: FrameType | None) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Interrupted


def _end_when_abandoned() -> None:
    while jobs.seconds_unfollowed() < ABANDONED_SECONDS:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)


class Search:
    def __init__(self, request: TuningRequest, state: HostState, original: Server, say: Say) -> None:
        self.request, self.state, self.original, self.say = request, state, original, say
        self.trials: list[Trial] = []
        self.attempt = recovery.open_attempt(LAUNCHER, request["by"], state["last_good"], [original.name])

    def record(self, step: Step, suspects: list[str]) -> None:
        self.attempt["step"], self.attempt["suspects"] = step, suspects
        self.state["attempt"] = self.attempt
        Records().save_state(self.state)

    def rates(self, each: Server) -> list[float]:
        settings, endpoint = self.request["settings"], each.endpoint(each.policy["timeouts"]["request"])
        generator = load.Generator(endpoint, each.name, each.release["task"], settings["output_tokens"])
        streams = settings["concurrency"]
        try:
            generator.warm_up()
        except Fault as fault:
            raise HostError(str(fault)) from fault
        points = [generator.point(streams, settings["prompt_tokens"], max(streams, 2)) for _ in range(ROUNDS)]
        if error := next((point["error"] for point in points if point["errors"]), ""):
            raise HostError(error)
        return [point["total_tok_s"] for point in points]

    def run_alone(self, each: Server) -> list[float]:
        is_trial = each is not self.original
        Records().save_release(each.release)
        self.record(Step.START, [each.release["id"]] if is_trial else [])
        each.stop()
        each.start(on_trial=is_trial)
        each.await_ready(self.say)
        verification.verify(each)
        return self.rates(each)

    def try_choice(self, choice: list[int]) -> list[float]:
        """Measure one mix of values. There are no rates if it is not allowed or fails, or if the trials are spent."""
        candidate = self.request["grid"].get(choice_key(choice))
        is_spent = len(self.trials) >= self.request["settings"]["trials"]
        if not candidate or is_spent or candidate["id"] in self.state["quarantine"]:
            return []
        self.say(f"trial {len(self.trials) + 1}: {candidate['label']}")
        release = self.original.release.copy()
        release["id"], release["argv"], release["memory"] = candidate["id"], candidate["argv"], candidate["memory"]
        try:
            rates, why = self.run_alone(Server(LAUNCHER, release)), ""
        except HostError as error:
            rates, why = [], str(error)
        self.trials.append(Trial(choice=choice, rates=rates, discarded=why))
        return rates

    def run(self) -> TuningResult:
        self.record(Step.DRAIN, [])
        warnings = door.drain(LAUNCHER, [self.original], self.say)
        self.say("measuring the original")
        first = best_rates = self.rates(self.original)
        best = [0] * len(self.request["sizes"])
        for setting, size in enumerate(self.request["sizes"]):
            for value in range(1, size):
                choice = [*best[:setting], value, *best[setting + 1 :]]
                if rates := self.try_choice(choice):
                    margin = max(LEAST_GAIN, load.noise(rates), load.noise(best_rates))
                    if sum(rates) > sum(best_rates) * (1 + margin):
                        best, best_rates = choice, rates
        self.say("measuring the original again")
        last = self.run_alone(self.original)
        return TuningResult(original=[first, last], trials=self.trials, best=best, warnings=warnings)


def _forget(request: TuningRequest, state: HostState) -> None:
    kept = {*kept_releases(state), *state["quarantine"]}
    for release_id in {each["id"] for each in request["grid"].values()} - kept:
        Records().forget_release(release_id)


def job(request: TuningRequest, say: Say) -> TuningResult:
    with recovery.switch_lock(LAUNCHER, say):
        state, name = Records().state(), request["model"]
        original = server.last_good(LAUNCHER, state).get(name)
        if original and original.health() == Health.ASLEEP:
            raise HostError(f"{name} is asleep. `sparkfleet start --model {name}` loads it.")
        if not original or original.release["id"] != request["release"] or original.health() != Health.HEALTHY:
            raise HostError(f"{name} is not healthy, or not as the inventory wants it. Run site.yml first.")
        search = Search(request, state, original, say)
        restoration = recovery.Restoration(LAUNCHER, state, search.attempt, say)
        try:
            signal.signal(signal.SIGTERM, _interrupt)
            threading.Thread(target=_end_when_abandoned, daemon=True).start()
            result = search.run()
        except Interrupted:
            result = TuningResult(error="tuning was interrupted")
        except HostError as error:
            result = TuningResult(error=f"the original could not be measured: {error}")
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            restoration.run()
            _forget(request, state)
    if jobs.seconds_unfollowed() >= ABANDONED_SECONDS:
        lease.give_back(request["rollout"]["run"])
    trouble = "; ".join(restoration.failures)
    Records().note(Event.TUNED, request["by"], f"{name} is back at {request['release']}. {trouble}".strip())
    result["changed"], result["warnings"] = False, result.get("warnings", []) + restoration.warnings
    if trouble:
        result["error"] = f"the original did not come back: {trouble}"
    return result
