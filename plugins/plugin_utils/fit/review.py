"""Judges a host's models before anything is downloaded: whether they fit, alone and together, and known traps."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...module_utils.contract.units import GIB
from ..engines.base import Source
from ..engines.checkpoints import WEIGHT_FILES
from ..findings import BadInput, Findings
from ..planning import catalog, hardware
from ..planning.budget import Budget, Verdict
from ..planning.fleet import HostPlan
from ..planning.lockfile import Lock
from ..planning.model import ModelPlan
from ..planning.schema import Geometry
from . import estimate, shares, sizes, traps
from .estimate import Estimate, Gpu, Workload

_GGUF_FILES = (".gguf", ".model", ".projector")
# What the driver keeps of the total that nvidia-smi shows.
_RESERVED = 0.985


@dataclass
class Seen:
    """What an inspection adds to the inventory."""

    # Each card's memory in bytes, or None where the driver does not say.
    cards: list[int | None] = field(default_factory=list)
    # Models that already run as the inventory wants them, which no estimate may contradict.
    running: list[str] = field(default_factory=list)


class _Judged(NamedTuple):
    found: Estimate
    load: Workload
    gpu: Gpu


def _described(model: ModelPlan, key: str) -> Any:
    """Take a value from any bundled recipe for the same files, so that an entry with no recipe is judged offline."""
    name = model.merged.values["model"].lower()
    same = (recipe for recipe in catalog.bundled_naming(name) if recipe["model"].lower() == name)
    return next((recipe[key] for recipe in same if key in recipe), None)


def _pinned_bytes(model: ModelPlan, lock: Lock, source: Source) -> int:
    try:
        files = model.weights(lock, source)
    except BadInput:
        return 0  # reported with the command
    # Mistral's repositories hold the same weights in two formats.
    formats = {True: 0, False: 0}
    for file in files:
        if file.path.endswith(_GGUF_FILES if "gguf" in file.path or source.in_library else WEIGHT_FILES):
            formats[file.path.startswith("consolidated")] += file.size
    return max(formats.values())


def _geometry(model: ModelPlan, lock: Lock) -> Geometry | None:
    pin = lock.models.get(model.pin_key)
    if own := model.merged.values.get("geometry") or (pin.geometry if pin else None):
        return own
    described = _described(model, "geometry")
    return Geometry.model_validate(described) if described else None


def _heads(model: ModelPlan, lock: Lock) -> int | None:
    pin = lock.models.get(model.pin_key)
    heads: int | None = model.merged.values.get("heads") or (pin.heads if pin else None) or _described(model, "heads")
    return heads


def workload(model: ModelPlan, lock: Lock) -> Workload:
    """Gather a model's sizes: from the lock file, or else from its entry, or else from a bundled recipe."""
    values, args = model.merged.values, model.merged.args
    size = _pinned_bytes(model, lock, model.source) or values.get("size") or _described(model, "size") or 0
    size = max(size - values.get("size_on_disk", 0), 0)
    extra = sum(_pinned_bytes(model, lock, each) for each in model.other_weights)
    if model.companions and not extra:
        extra = values.get("draft_size", 0)
    ranks = max(model.engine.ranks(args) // max(int(args.get("data-parallel-size", 1)), 1), 1)
    geometry = _geometry(model, lock)
    return Workload(model.engine_name, size / GIB, geometry, args, model.env, extra / GIB, ranks, values["model"])


def _chosen(model: ModelPlan) -> list[str]:
    gpus = model.merged.values.get("gpus", ["all"])
    return [] if "all" in gpus else list(dict.fromkeys(gpus))


def _cards(model: ModelPlan) -> list[str]:
    """List the cards that a model is counted on: the first, unless it has `gpus`."""
    return _chosen(model) or ["0"]


def gpu_count(host: HostPlan, model: ModelPlan, seen: Seen) -> int | None:
    """Count the GPUs that a model can use. None if nobody has looked."""
    if hardware.record(host.hardware)["unified"]:
        return None if host.assumed else 1
    return len(_chosen(model) or seen.cards) or None


def _seen_gib(model: ModelPlan, seen: Seen) -> float:
    """Return the memory of one of the model's cards, or 0 if none was seen."""
    numbers = [int(each) for each in _chosen(model) if each.isdecimal()]
    totals = [total for at, total in enumerate(seen.cards) if total and (at in numbers or not numbers)]
    # The mean is right for engines that spread over unlike cards, and errs towards no error for the others.
    return sum(totals) / len(totals) / GIB * _RESERVED if totals else 0


def _gpu(host: HostPlan, model: ModelPlan, seen: Seen) -> Gpu | None:
    record = hardware.record(host.hardware)
    gib = record["gib"] if record["unified"] else _seen_gib(model, seen) or record["gib"]
    if host.assumed or not gib or not host.devices(model):
        return None
    count = gpu_count(host, model, seen) or 1
    return Gpu(gib, record["unified"], record["bandwidth"], count, host.settings.memory_floor_gib)


def _alone(model: ModelPlan, load: Workload, gpu: Gpu) -> Estimate:
    if not model.engine.has_estimate:
        return Estimate(Verdict.UNKNOWN, "sparkfleet has no estimate for this engine")
    if not (share := model.engine.share(model.merged.args)):
        return sizes.by_size(load, gpu)
    found = shares.by_share(load, gpu, share)
    shares.spare_the_system(found, load, gpu)
    return found


def _pools(host: HostPlan, judged: dict[str, _Judged]) -> list[list[str]]:
    """List the models of each card that has more than one."""
    pools: dict[str, list[str]] = {}
    for name, each in judged.items():
        for card in ["0"] if each.gpu.unified else _cards(host.models[name]):
            pools.setdefault(card, []).append(name)
    return [names for names in pools.values() if len(names) > 1]


def _together(sharing: dict[str, Estimate], gpu: Gpu) -> None:
    """Lower the verdicts of models that do not fit on their card together."""
    claim = sum(each.claim for each in sharing.values())
    verdict = gpu.verdict(claim, sum(each.least for each in sharing.values()))
    if verdict == Verdict.FITS:
        return
    spills = any(each.spills for each in sharing.values())
    for found in sharing.values():
        if found.verdict != Verdict.NO:
            found.verdict, found.spills, found.safe_share = verdict, spills, None
            found.why = (
                f"{' and '.join(sharing)} together take {claim:.1f} GiB, and {gpu.comfortable:.1f} is there to use"
            )
            found.fix = f"free {claim - gpu.comfortable:.1f} GiB by a lower share or a shorter context, or move one"


def _budget(judged: _Judged, others: float) -> Budget:
    found, load, gpu = judged
    ceiling = estimate.ceiling(load, gpu)
    parts = found.parts or {"its share": found.claim}
    parts = parts | {"other models": others, "system": estimate.MOST_SYSTEM if gpu.unified else 0}
    return Budget(
        verdict=found.verdict,
        why=found.why,
        fix=found.fix,
        memory_gib=round(gpu.gib, 1),
        parts_gib={name: round(gib, 2) for name, gib in parts.items() if gib > 0},
        kv_gib=[round(gib, 3) for gib in found.kv] if found.kv else None,
        longest_context=found.longest_context,
        full_requests=found.full_requests and round(found.full_requests, 1),
        ceiling_tok_s=round(ceiling) if ceiling else None,
    )


def _no_budget(host: HostPlan, model: ModelPlan) -> Budget:
    if host.hardware == "cpu":
        why = "it runs on the CPU"
    elif not model.engine.is_managed:
        why = "sparkfleet does not run it"
    else:
        why = "the host's GPU memory is not known"
    return Budget(verdict=Verdict.UNKNOWN, why=why)


def _complain(model: ModelPlan, found: Estimate, is_counted: bool, trapped: set[str], findings: Findings) -> None:
    text = f"{found.why}. In sparkfleet_models.{model.name}, {found.fix}."
    if not is_counted:
        text += " If the host has several GPUs, list them in gpus."
    is_said = "memory-share" in trapped and found.safe_share == shares.SAFE_ON_A_SPARK
    if found.verdict == Verdict.TIGHT and not is_said:
        findings.warn(f"it may not fit: {text}")
    elif found.verdict == Verdict.NO and found.spills:
        findings.warn(f"it does not fit the GPU, and will run slowly from system memory: {text}")
    elif found.verdict == Verdict.NO:
        findings.error(f"it does not fit: {text} To try it anyway, set allow: [fit].", final=True)


def _judge(host: HostPlan, lock: Lock, seen: Seen) -> dict[str, _Judged]:
    """Estimate each model whose GPU is known, alone and with the others on its cards."""
    judged = {}
    for name, model in host.models.items():
        if gpu := _gpu(host, model, seen):
            load = workload(model, lock)
            judged[name] = _Judged(_alone(model, load, gpu), load, gpu)
    for everyone in _pools(host, judged):
        names = host.at_once({name: judged[name].found.claim for name in everyone})
        if len(names) == 1:
            continue
        _together({name: judged[name].found for name in names}, judged[names[0]].gpu)
    return judged


def _claim_of_others(host: HostPlan, name: str, judged: dict[str, _Judged]) -> float:
    cards = set(_cards(host.models[name]))
    others = [other for other in judged if other != name and cards & set(_cards(host.models[other]))]
    if host.models[name].is_on_demand:
        others = [other for other in others if not host.models[other].is_on_demand]
    claims = {other: judged[other].found.claim for other in others}
    return sum(claims[other] for other in host.at_once(claims))


def _room(host: HostPlan, name: str, judged: dict[str, _Judged]) -> dict[str, float]:
    """Return the share that a model on demand takes of what the others leave on each of its cards."""
    needed = [other for other, model in host.models.items() if other == name or not model.is_on_demand]
    if any(other not in judged or judged[other].found.verdict == Verdict.UNKNOWN for other in needed):
        # It runs alone, unless the user has said how many may run.
        cards = sorted({"0", *(card for model in host.models.values() for card in _cards(model))})
        return dict.fromkeys(cards, math.floor(100 / (host.settings.on_demand_limit or 1)) / 100)
    found, _, gpu = judged[name]
    spare = gpu.comfortable - _claim_of_others(host, name, judged)
    share = math.ceil(found.claim / spare * 100) / 100 if spare > found.claim else 1.0
    return dict.fromkeys(["0"] if gpu.unified else _cards(host.models[name]), share)


def review(host: HostPlan, lock: Lock, findings: Findings, seen: Seen | None = None) -> None:
    """Set each model's `estimate`, and report what does not fit and each known trap."""
    seen = seen or Seen()
    judged = _judge(host, lock, seen)
    for name, model in host.models.items():
        about, count, is_running = findings.about(host.name, name), gpu_count(host, model, seen), name in seen.running
        trapped = traps.check(host, model, _geometry(model, lock), count, is_running, about, _heads(model, lock))
        if model.is_on_demand:
            model.room = _room(host, name, judged)
        if name not in judged:
            model.estimate = _no_budget(host, model)
            continue
        model.estimate = _budget(judged[name], _claim_of_others(host, name, judged))
        if "fit" not in model.merged.allowed and not is_running:
            # Such an engine's own flags say how many GPUs it takes.
            _complain(model, judged[name].found, bool(count) or model.engine.spans_hosts, trapped, about)
