"""Chooses the settings that a host may try, and words what it found."""

import copy
import itertools
import json
import math
from dataclasses import replace
from statistics import fmean
from typing import Any

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.measuring import PlannedCandidate, TuningPlan
from ...module_utils.contract.release import generates_text
from ...module_utils.contract.tuning import TuningResult, TuningSettings, choice_key
from ...module_utils.contract.words import FreeForm
from ...module_utils.endpoint import load
from .. import kit
from ..findings import BadInput, Findings
from ..fit import review
from ..measuring.options import Tune
from ..planning import release
from ..planning.fleet import HostPlan
from ..planning.lockfile import Lock
from ..planning.model import ModelPlan
from ..prepare.common import architecture
from ..tables import table
from . import work


def _current(model: ModelPlan, name: str) -> Any:
    """Return the value that a model has for a setting, whose name may have dots."""
    value: Any = model.merged.args
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return {True: "on", False: "off"}[value] if name == "flash-attn" and isinstance(value, bool) else value


def _choices(host: HostPlan, model: ModelPlan) -> list[list[FreeForm]]:
    """List, for each setting, the changes to args that are to be tried. The first is none."""
    found = []
    for setting in kit.data("tuning")[model.engine_name]:
        flag, args = setting["flag"], model.merged.args
        if ("needs" in setting and setting["needs"] not in args) or (
            setting.get("needs_gpu") and not host.devices(model)
        ):
            continue
        now = _current(model, flag)
        changes = [{flag: value} for value in setting["values"] if value != now]
        if (scaled := setting.get("scales")) in args and now > 0:
            for change in changes:
                change[scaled] = int(args[scaled] // now * change[flag])
        found.append([{}, *changes])
    return found


def _label(changes: FreeForm) -> str:
    return ", ".join(f"{flag}: {json.dumps(value)}" for flag, value in changes.items()) or "as it is"


def _changed(host: HostPlan, model: ModelPlan, changes: FreeForm) -> HostPlan:
    merged = copy.deepcopy(model.merged)
    for name, value in changes.items():
        merged.put_flag(name.split(".")[0], name.split(".")[1:], value, "tune")
    return replace(host, models={**host.models, model.name: replace(model, merged=merged)})


def _complaints(host: HostPlan, lock: Lock, facts: Facts) -> set[str]:
    review.review(host, lock, findings := Findings(), review.Seen(work.seen(facts, {}).cards))
    return {each.message for each in findings.items}


def _model(host: HostPlan, name: str, lock: Lock) -> ModelPlan:
    if name not in host.models:
        raise BadInput(f"the entry of {name} has errors. Run `sparkfleet plan`.")
    model = host.models[name]
    if model.engine_name not in kit.data("tuning") or model.node_count > 1 or not generates_text(model.task):
        engines = ", ".join(kit.data("tuning"))
        raise BadInput(f"{name} cannot be tuned: that takes a model on one host that generates text with {engines}.")
    if work.unpinned(host, lock):
        raise BadInput(f"{name} has not been deployed as the inventory has it. Run site.yml first.")
    return model


def request(host: HostPlan, lock: Lock, facts: Facts, options: Tune) -> TuningPlan:
    """Plan every mix of the settings about which the fit planner and the known traps have nothing new to say."""
    model = _model(host, options.model, lock)
    choices, usual, grid = _choices(host, model), _complaints(host, lock, facts), {}
    for choice in itertools.product(*(range(len(each)) for each in choices)):
        changes = {flag: value for each, at in zip(choices, choice, strict=True) for flag, value in each[at].items()}
        if _complaints(other := _changed(host, model, changes), lock, facts) <= usual:
            made = release.render(other, other.models[model.name], architecture(facts), "", lock)
            grid[choice_key(list(choice))] = PlannedCandidate(
                id=made["id"], argv=made["argv"], memory=made["memory"], label=_label(changes), changes=changes
            )
    original = grid.pop(choice_key([0] * len(choices)))
    settings = TuningSettings(
        concurrency=options.concurrency,
        prompt_tokens=options.prompt_tokens,
        output_tokens=options.output_tokens,
        trials=options.trials,
    )
    sizes = [len(each) for each in choices]
    return TuningPlan(model=model.name, release=original["id"], settings=settings, sizes=sizes, grid=grid)


def _advice(host: str, model: str, changes: FreeForm, gain: float, noise: float) -> str:
    lines = "".join(f"\n      {flag}: {json.dumps(value)}" for flag, value in changes.items())
    heading = f"For {gain:.0%} more tokens a second (noise {noise:.0%}), add this for {host}:"
    return f"{heading}\n\nsparkfleet_overrides:\n  {json.dumps(model)}:\n    args:{lines}"


def render(host: str, asked: TuningPlan, result: TuningResult) -> str:
    """Write the trials as a table, and the best as an override if it gains more than the noise."""
    first, last = result["original"]
    base = fmean(first + last)
    # A restart and the passing of time add to the noise within one start.
    base_noise = max(load.noise(first + last), abs(fmean(first) - fmean(last)) / base)
    rows = [["as it is", f"{base:.1f}", "", f"{base_noise:.0%}", ""]]
    advice = "No setting was better by more than the noise."
    for trial in result["trials"]:
        candidate, rates = asked["grid"][choice_key(trial["choice"])], trial["rates"]
        if not rates:
            rows.append([candidate["label"], "", "", "", f"discarded: {trial['discarded'][:120]}"])
            continue
        gain, noise = fmean(rates) / base - 1, math.hypot(base_noise, load.noise(rates))
        if trial["choice"] == result["best"] and gain > noise:
            advice = _advice(host, asked["model"], candidate["changes"], gain, noise)
        rows.append([candidate["label"], f"{fmean(rates):.1f}", f"{gain:+.0%}", f"{noise:.0%}", ""])
    settings, name = asked["settings"], asked["model"]
    parts = [
        f"{host}, {name}: "
        + "{concurrency} streams, {prompt_tokens} tokens in and {output_tokens} out".format(**settings),
        table(["Settings", "Tok/s", "Gain", "Noise", ""], rows),
        f"{name} runs its original settings again.",
    ]
    return "\n\n".join([*parts, advice])
