"""Tries other settings of one server, one setting at a time, and puts the original back whatever happens."""

import os
import signal
import threading
import time
from types import FrameType

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.units import boot_id
from ...contract.words import Say
from ...endpoint import load
from ...endpoint.client import Fault
from ..base import jobs, lease, records, system
from ..serving import door, server, transaction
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


def key(choice: list[int]) -> str:
    return ",".join(map(str, choice))


class Search:
    """`sizes` counts each setting's values, of which the first is the original's. `grid` has the allowed mixes."""

    def __init__(self, request: Doc, state: Doc, original: Server, say: Say) -> None:
        self.request, self.state, self.original, self.say = request, state, original, say
        self.trials: list[Doc] = []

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
        self.state["attempt"].update(step="start", suspects=[each.release["id"]] * is_trial)
        records.save_state(self.state)
        records.save_release(each.release)
        each.stop()
        each.start(on_trial=is_trial)
        each.await_ready(self.say)
        each.verify()
        return self.rates(each)

    def attempt(self, choice: list[int], candidate: Doc) -> list[float]:
        self.say(f"trial {len(self.trials) + 1}: {candidate['label']}")
        changes = {name: candidate[name] for name in ("id", "argv", "memory")}
        try:
            rates, why = self.run_alone(Server({**self.original.release, **changes})), ""
        except HostError as error:
            rates, why = [], str(error)
        self.trials.append({"choice": choice, "rates": rates, "discarded": why})
        return rates

    def run(self) -> Doc:
        self.say("measuring the original")
        first = best_rates = self.rates(self.original)
        best = [0] * len(self.request["sizes"])
        for setting, size in enumerate(self.request["sizes"]):
            for value in range(1, size):
                candidate = self.request["grid"].get(key(choice := [*best[:setting], value, *best[setting + 1 :]]))
                is_spent = len(self.trials) >= self.request["settings"]["trials"]
                if not candidate or is_spent or candidate["id"] in self.state["quarantine"]:
                    continue
                if rates := self.attempt(choice, candidate):
                    margin = max(LEAST_GAIN, load.noise(rates), load.noise(best_rates))
                    if sum(rates) > sum(best_rates) * (1 + margin):
                        best, best_rates = choice, rates
        self.say("measuring the original again")
        return {"original": [first, self.run_alone(self.original)], "trials": self.trials, "best": best}


def _forget(request: Doc, state: Doc) -> None:
    kept = {*state["last_good"].values(), *state["previous"].values(), *state["quarantine"]}
    for release_id in {each["id"] for each in request["grid"].values()} - kept:
        (paths.STATE / "releases" / f"{release_id}.json").unlink(missing_ok=True)


def job(request: Doc, say: Say) -> Doc:
    with system.exclusive("switch"):
        transaction.recover(say)
        state, name = records.state(), request["model"]
        original = server.last_good(state).get(name)
        if not original or original.release["id"] != request["release"] or original.health() != "healthy":
            raise HostError(f"{name} is not healthy, or not as the inventory wants it. Run site.yml first.")
        opened = {"by": request["by"], "boot": boot_id(), "since": time.time(), "step": "drain"}
        state["attempt"] = {**opened, "target": state["last_good"], "touched": [name], "suspects": []}
        try:
            signal.signal(signal.SIGTERM, _interrupt)
            threading.Thread(target=_end_when_abandoned, daemon=True).start()
            records.save_state(state)
            door.drain([original], say)
            found = Search(request, state, original, say).run()
        except Interrupted:
            found = {"error": "tuning was interrupted"}
        except HostError as error:
            found = {"error": f"the original could not be measured: {error}"}
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            trouble = transaction.restore(state, say)
            _forget(request, state)
    if jobs.seconds_unfollowed() >= ABANDONED_SECONDS:
        lease.give_back(request["rollout"]["run"])
    records.note("tuned", request["by"], f"{name} is back at {request['release']}. {trouble}".strip())
    return {"changed": False, **found, **({"error": f"the original did not come back: {trouble}"} if trouble else {})}
