"""The estimate for vLLM, SGLang and Atlas, which take a share of the memory, and give the KV cache the rest."""

import math
import re
from typing import NamedTuple

from ...module_utils.contract.units import GIB
from ..engines import ENGINES
from ..planning.budget import Verdict
from ..planning.schema import Geometry
from .estimate import CACHE_UNKNOWN, MOST_SYSTEM, WEIGHTS_UNKNOWN, Cache, Estimate, Gpu, Range, Workload, count

# Higher shares have frozen Sparks. The trap memory-share has the same figure.
SAFE_ON_A_SPARK = 0.8
_SAFE_ON_A_CARD = 0.95
_CUDA_CONTEXT = 0.5
# Engines skip parts of a checkpoint that they were not asked for, such as an MTP head or a vision tower.
_LEAST_LOADED = 0.93
_QUANTIZED_AT_LOAD = re.compile(r"fp8|int8|bitsandbytes|rtn")
_SMALLER = "choose a smaller model or quantization, or spread it over more GPUs"


class _Request(NamedTuple):
    """What one full-length request needs, and a shorter length that would fit, or 0."""

    gib: float = 0
    shorter: int = 0


def overhead(load: Workload, gpu: Gpu) -> Range:
    """Estimate what vLLM takes from its share besides weights and KV cache."""
    speculates = any(load.args.get(flag) for flag in ("speculative-config", "speculative", "speculative-algorithm"))
    batches = max((count(load.args.get("max-num-batched-tokens")) or 0) / 8192 - 1, 0)
    # A small model has small activations.
    scale = min(1, 0.3 + load.weights / load.ranks / 20)
    sequences = load.args.get("max-num-seqs") or load.args.get("max-running-requests") or 256
    if gpu.unified:
        centre = 4 + 4.5 * speculates + min(batches, 10)
        return Range(centre - 3.5, centre, centre + 6 * scale)
    centre = (2 + 0.8 * speculates + 0.5 * (sequences > 64) + min(batches, 10) / 4) * scale
    return Range(max(centre - 1.9, 0.1), centre, centre + 1.9 * scale)


def _whole(load: Workload, gpu: Gpu) -> float:
    """Return the memory of which the engine takes its share: all of it, or what is free when it starts alone."""
    if not ENGINES[load.engine].shares_free_memory:
        return gpu.gib
    return gpu.gib - (MOST_SYSTEM if gpu.unified else _CUDA_CONTEXT)


def _beside_share(load: Workload, gpu: Gpu) -> Range:
    """Return the overhead that is not within the share. SGLang's is taken to be as large as vLLM's."""
    return overhead(load, gpu) if ENGINES[load.engine].shares_free_memory else Range(0, 0, 0)


def _cache_bits(load: Workload, geometry: Geometry) -> float:
    kind = str(load.args.get("kv-cache-dtype", ENGINES[load.engine].default_cache_type))
    if kind == "auto":
        return geometry.cache_bits
    if "8" in kind:
        return 8
    return 4.5 if "4" in kind else 16


def _cache(load: Workload, geometry: Geometry) -> Cache:
    args = load.args
    speculation = args["speculative-config"] if isinstance(args.get("speculative-config"), dict) else {}
    stages = int(args.get("pipeline-parallel-size") or args.get("pp-size") or 1)
    in_flight = 2 * (count(args.get("max-num-batched-tokens")) or 2048)
    return Cache.of(
        geometry,
        _cache_bits(load, geometry) / stages,
        max(load.ranks // stages, 1),
        more_layers=int("mtp" in str(speculation.get("method"))),
        # Without that manager, sliding layers keep every token too.
        in_flight=geometry.context if args.get("disable-hybrid-kv-cache-manager") else in_flight,
        states=2 + (count(speculation.get("num_speculative_tokens")) or 0),
    )


def _why_unknown(load: Workload) -> str:
    """Say why the size of the loaded weights cannot be known, if so."""
    if not load.weights:
        return WEIGHTS_UNKNOWN
    quantizes = _QUANTIZED_AT_LOAD.search(str(load.args.get("quantization", "")))
    if quantizes and not re.search("fp8|int8|bnb", load.name, re.IGNORECASE):
        return "its weights are quantized as they load"
    return ""


def _loaded_weights(load: Workload) -> float:
    weights = max(load.weights / load.ranks - (count(load.args.get("cpu-offload-gb")) or 0), 0)
    is_halved = load.geometry and load.geometry.float32 and load.args.get("dtype", "auto") != "float32"
    return weights / 2 if is_halved else weights


def _fit_requests(found: Estimate, load: Workload, geometry: Geometry, kv: Range) -> _Request:
    """Set how long and how many requests can be with this much KV cache."""
    engine = ENGINES[load.engine]
    stated = load.args.get(engine.context_flag, engine.default_context)
    cache, length = _cache(load, geometry), count(stated) or geometry.context
    found.longest_context = cache.longest(kv.centre, max(geometry.context, length))
    if full := cache.need(length):
        found.full_requests = max(kv.centre, 0) / full
    shorter = cache.longest(kv.low, length) or cache.longest(kv.centre, length)
    # With `auto`, vLLM shortens the context until it fits.
    is_auto = stated is not None and not count(stated)
    return _Request(cache.need(1024) if is_auto else full, shorter if 1024 <= shorter < length else 0)


def _more_room(load: Workload, gpu: Gpu, wanted: float, shorter: int) -> str:
    share, fixes = math.ceil(wanted / _whole(load, gpu) * 100) / 100, []
    if share * _whole(load, gpu) + _beside_share(load, gpu).centre <= gpu.comfortable:
        fixes.append(f"raise args.{ENGINES[load.engine].share_flag} to {share:g}")
    if shorter:
        fixes.append(f"lower args.{ENGINES[load.engine].context_flag} to {shorter}")
    return ", or ".join(fixes) or _SMALLER


def by_share(load: Workload, gpu: Gpu, share: float) -> Estimate:
    """Estimate whether the weights, the overhead and one full-length request fit into the share."""
    budget, beside = share * _whole(load, gpu), _beside_share(load, gpu)
    found = Estimate(Verdict.FITS, claim=budget + beside.centre, least=budget + beside.low)
    if why := _why_unknown(load):
        found.verdict, found.why = Verdict.UNKNOWN, why
        return found
    weights, draft = _loaded_weights(load), load.extra / load.ranks
    loaded, costs = weights + draft, Range(0, 0, 0) if beside.centre else overhead(load, gpu)
    if pinned := (count(load.args.get("kv-cache-memory-bytes")) or 0) / GIB:
        kv, at_best = Range(pinned, pinned, pinned), pinned
        found.claim, found.least = max(budget, loaded + costs.centre + pinned), max(budget, loaded + costs.low + pinned)
    else:
        kv = Range(budget - loaded - costs.high, budget - loaded - costs.centre, budget - loaded - costs.low)
        at_best = kv.high + weights * (1 - _LEAST_LOADED)
    found.kv = kv
    found.parts = {
        "weights": weights,
        "draft": draft,
        "overhead": costs.centre + beside.centre,
        "KV cache": max(kv.centre, 0),
    }
    request = _fit_requests(found, load, load.geometry, kv) if load.geometry else _Request()
    if kv.low <= request.gib:
        found.verdict = Verdict.NO if at_best <= request.gib else Verdict.TIGHT
        if pinned:
            found.why, found.fix = f"its KV cache is set to {pinned:.1f} GiB", "raise args.kv-cache-memory-bytes"
        else:
            found.why = f"its share is {budget:.1f} GiB, of which weights take {loaded:.1f}"
            found.why += f" and overhead about {costs.centre:.1f}" if costs.centre else ""
            found.fix = _more_room(load, gpu, loaded + costs.high + request.gib, request.shorter)
        if request.gib:
            found.why += f", and one full-length request needs {request.gib:.1f}"
    elif not load.geometry:
        found.verdict, found.why = Verdict.UNKNOWN, CACHE_UNKNOWN
    return found


def spare_the_system(found: Estimate, load: Workload, gpu: Gpu) -> None:
    """Lower the verdict if what the engine takes leaves the rest of the host too little."""
    verdict = gpu.verdict(found.claim, found.least)
    if found.verdict == Verdict.NO or verdict == Verdict.FITS:
        return
    usual = SAFE_ON_A_SPARK if gpu.unified else _SAFE_ON_A_CARD
    most = (gpu.comfortable - _beside_share(load, gpu).centre) / _whole(load, gpu)
    found.verdict, found.safe_share = verdict, min(usual, math.floor(most * 100) / 100)
    found.why = f"it takes {found.claim:.1f} of {gpu.gib:.1f} GiB, which leaves the system too little"
    if gpu.unified:
        found.why += f" above the {gpu.floor:g} GiB of sparkfleet_memory_floor_gib"
    found.fix = (
        f"lower args.{ENGINES[load.engine].share_flag} to {found.safe_share:g}" if found.safe_share > 0 else _SMALLER
    )
