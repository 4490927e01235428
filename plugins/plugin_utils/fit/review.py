"""Judges a host's models before anything is downloaded: whether they fit, alone and together, and known traps."""

import re
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import GIB
from ..engines.base import Source
from ..engines.vllm import SHARE, WEIGHT_FILES
from ..findings import BadInput, Findings
from ..planning import catalog, hardware
from ..planning.budget import Verdict
from ..planning.fleet import HostPlan
from ..planning.lockfile import Lock
from ..planning.model import ModelPlan
from ..planning.schema import Geometry
from . import estimate, traps
from .estimate import Estimate, Gpu, Workload

# What the driver keeps of the total that nvidia-smi shows.
_RESERVED = 0.985


@dataclass
class Seen:
    """What an inspection adds to the inventory."""

    # Each card's memory in bytes, or None where the driver does not say.
    cards: list[int | None] = field(default_factory=list)
    # Models that already run as the inventory wants them, which no estimate may contradict.
    running: list[str] = field(default_factory=list)


def _described(model: ModelPlan, key: str) -> Any:
    """From any bundled recipe for the same files, so that an entry without a recipe is judged offline too."""
    name = model.merged.values["model"].lower()
    same = (recipe for recipe in catalog.bundled().values() if recipe["model"].lower() == name)
    return next((recipe[key] for recipe in same if key in recipe), None)


def _pinned_bytes(model: ModelPlan, lock: Lock, source: Source) -> int:
    try:
        files = model.weights(lock, source)
    except BadInput:
        return 0  # reported with the command
    sets: dict[bool, int] = {}
    for file in files:
        if file.path.endswith(
            (".gguf", ".model", ".projector") if "gguf" in file.path or source.in_library else WEIGHT_FILES
        ):
            # Mistral's repositories hold the same weights in two layouts.
            layout = bool(re.match("consolidated", file.path))
            sets[layout] = sets.get(layout, 0) + file.size
    return max(sets.values(), default=0)


def workload(model: ModelPlan, lock: Lock) -> Workload:
    values, pin = model.merged.values, lock.models.get(model.pin_key)
    size = _pinned_bytes(model, lock, model.source) or values.get("size") or _described(model, "size") or 0
    geometry = values.get("geometry") or (pin.geometry if pin else None)
    if not geometry and (described := _described(model, "geometry")):
        geometry = Geometry.model_validate(described)
    companions = model.companions.values()
    extra = sum(_pinned_bytes(model, lock, each) for each in companions) or (companions and values.get("draft_size"))
    ranks = max(model.engine.ranks(model.merged.args) // max(int(model.merged.args.get("data-parallel-size", 1)), 1), 1)
    return Workload(
        model.engine_name,
        size / GIB,
        geometry,
        model.merged.args,
        model.env,
        (extra or 0) / GIB,
        ranks,
        values["model"],
    )


def _chosen(model: ModelPlan) -> list[str]:
    gpus = model.merged.values.get("gpus", ["all"])
    return [] if "all" in gpus else list(dict.fromkeys(gpus))


def _cards(model: ModelPlan) -> list[str]:
    """A model with no `gpus` is counted on the first card."""
    return _chosen(model) or ["0"]


def gpu_count(host: HostPlan, model: ModelPlan, seen: Seen) -> int | None:
    """None if nobody has looked."""
    if hardware.record(host.hardware)["unified"]:
        return None if host.assumed else 1
    return len(_chosen(model) or seen.cards) or None


def _gpu(host: HostPlan, model: ModelPlan, seen: Seen) -> Gpu | None:
    record = hardware.record(host.hardware)
    numbers = [int(each) for each in _chosen(model) if each.isdecimal()]
    totals = [total for at, total in enumerate(seen.cards) if total and (at in numbers or not numbers)]
    # The mean is right for engines that spread over unlike cards, and errs towards no error for the others.
    gib = sum(totals) / len(totals) / GIB * _RESERVED if totals and not record["unified"] else record["gib"]
    if host.assumed or not gib or not host.devices(model):
        return None
    return Gpu(gib, record["unified"], record["bandwidth"], gpu_count(host, model, seen) or 1)


def _alone(model: ModelPlan, load: Workload, gpu: Gpu) -> Estimate:
    if not model.engine.has_estimate:
        return Estimate("unknown", "sparkfleet has no estimate for this engine")
    if not (share := model.engine.memory(model.merged.args, 0, True).share):
        return estimate.by_size(load, gpu)
    found = estimate.by_share(load, gpu, share)
    if found.verdict != "no" and found.claim > gpu.usable[0]:
        found.verdict = "no" if found.least > gpu.usable[1] else "tight"
        found.why = f"it takes {found.claim:.1f} of {gpu.gib:.1f} GiB, which leaves the system too little"
        found.fix = f"lower args.{SHARE} to {0.8 if gpu.unified else 0.95}"
    return found


def _together(host: HostPlan, estimates: dict[str, tuple[Estimate, Gpu]]) -> None:
    pools: dict[str, list[str]] = {}
    for name, (_, gpu) in estimates.items():
        for card in ["0"] if gpu.unified else _cards(host.models[name]):
            pools.setdefault(card, []).append(name)
    for names in [names for names in pools.values() if len(names) > 1]:
        sharing, gpu = [estimates[name][0] for name in names], estimates[names[0]][1]
        claim, least = sum(each.claim for each in sharing), sum(each.least for each in sharing)
        for found in sharing if claim > gpu.usable[0] else []:
            if found.verdict != "no":
                found.verdict = "no" if least > gpu.usable[1] else "tight"
                found.why = (
                    f"{' and '.join(names)} together take {claim:.1f} GiB, and {gpu.usable[0]:.1f} is there to use"
                )
                found.fix = f"free {claim - gpu.usable[0]:.1f} GiB by a lower share or a shorter context, or move one"
                found.spills = any(each.spills for each in sharing)


def _document(found: Estimate, load: Workload, gpu: Gpu, others: float) -> Doc:
    ceiling = estimate.ceiling(load, gpu)
    parts = found.parts or {"its share": found.claim}
    parts = parts | {"other models": others, "system": estimate.SYSTEM[1] if gpu.unified else 0}
    return {
        "verdict": found.verdict,
        "why": found.why,
        "fix": found.fix,
        "memory_gib": round(gpu.gib, 1),
        "parts_gib": {name: round(gib, 2) for name, gib in parts.items() if gib > 0},
        "kv_gib": found.kv and [round(gib, 3) for gib in found.kv],
        "longest_context": found.longest_context,
        "full_requests": found.full_requests and round(found.full_requests, 1),
        "ceiling_tok_s": ceiling and round(ceiling),
    }


def _complain(model: ModelPlan, found: Estimate, is_counted: bool, findings: Findings) -> None:
    text = f"{found.why}. In sparkfleet_models.{model.name}, {found.fix}."
    text += "" if is_counted else " If the host has several GPUs, list them in gpus."
    # The trap memory-share has said so.
    is_said = found.fix == f"lower args.{SHARE} to 0.8" and model.merged.args.get(SHARE, 0) > 0.8
    if found.verdict == "tight" and not is_said:
        findings.warn(f"it may not fit: {text}")
    elif found.verdict == "no" and found.spills:
        findings.warn(f"it does not fit the GPU, and will run slowly from system memory: {text}")
    elif found.verdict == "no":
        findings.error(f"it does not fit: {text} To try it anyway, set allow: [fit].", final=True)


def review(host: HostPlan, lock: Lock, findings: Findings, seen: Seen | None = None) -> None:
    """Sets each model's `estimate`."""
    seen, estimates, loads = seen or Seen(), {}, {}
    for name, model in host.models.items():
        if gpu := _gpu(host, model, seen):
            loads[name] = workload(model, lock)
            estimates[name] = _alone(model, loads[name], gpu), gpu
        else:
            why = "sparkfleet does not run it" if not model.engine.is_managed else "the host's GPU memory is not known"
            why = "it runs on the CPU" if host.hardware == "cpu" else why
            model.estimate = {"verdict": Verdict.UNKNOWN, "why": why}
    _together(host, estimates)
    for name, model in host.models.items():
        about, count = findings.about(host.name, name), gpu_count(host, model, seen)
        traps.check(host, model, count, name in seen.running, about)
        if name in estimates:
            found, gpu = estimates[name]
            neighbours = [other for other in estimates if other != name and _share_a_card(model, host.models[other])]
            model.estimate = _document(found, loads[name], gpu, sum(estimates[each][0].claim for each in neighbours))
            if "fit" not in model.merged.allowed and name not in seen.running:
                _complain(model, found, bool(count) or model.engine_name == "vllm", about)


def _share_a_card(one: ModelPlan, other: ModelPlan) -> bool:
    return bool(set(_cards(one)) & set(_cards(other)))
