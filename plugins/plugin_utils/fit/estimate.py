"""How one server uses one GPU's memory. All sizes are GiB. docs/fit.md has the method and its error."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import GIB
from ..engines import ENGINES
from ..engines.llamacpp import OFFLOADING
from ..engines.vllm import SHARE
from ..planning.schema import Geometry

# What an idle Spark's system takes: at least, and at most. The memory guard keeps a floor beyond that.
SYSTEM = (5.1, 6.7)
GUARD_FLOOR = 4
# A start can take more than the engine's share for some seconds.
START_UP = 12
# Engines skip parts of a checkpoint that they were not asked for, such as an MTP head or a vision tower.
LEAST_LOADED = 0.93
_CACHE_BITS = {"f32": 32, "q8_0": 8.5, "q5_1": 6, "q5_0": 5.5, "q4_1": 5, "q4_0": 4.5, "iq4_nl": 4.5}
_QUANTIZED_AT_LOAD = re.compile(r"fp8|int8|bitsandbytes|rtn")


@dataclass(frozen=True)
class Gpu:
    gib: float
    unified: bool = False
    bandwidth: float = 0
    count: int = 1

    @property
    def usable(self) -> tuple[float, float]:
        """What all servers together can have: comfortably, and at the very most."""
        if self.unified:
            return self.gib - SYSTEM[1] - START_UP, self.gib - SYSTEM[0] - GUARD_FLOOR - 0.7
        return self.gib * 0.97, self.gib


@dataclass
class Workload:
    engine: str
    weights: float
    geometry: Geometry | None
    args: Doc = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    # A draft model or a projector.
    extra: float = 0
    ranks: int = 1
    name: str = ""


@dataclass
class Estimate:
    verdict: str
    why: str = ""
    fix: str = ""
    # What it takes of each of its GPUs: `claim` in all, and at best `least`.
    claim: float = 0
    least: float = 0
    parts: dict[str, float] = field(default_factory=dict)
    # Lowest, central and highest.
    kv: tuple[float, float, float] | None = None
    longest_context: int | None = None
    full_requests: float | None = None
    # It would run all the same, slowly, with the rest in system memory.
    spills: bool = False


def count(value: Any) -> int | None:
    """vLLM's way of writing sizes: 32k is 32,000, and 32K is 32,768. None for `auto` and -1."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([kmgtKMGT]?)", str(value))
    if not match:
        return None
    power = " kmgt".index(match[2].lower() or " ")
    return int(float(match[1]) * (1024 if match[2].isupper() else 1000) ** power) or None


@dataclass
class Cache:
    """Bytes that one request needs on one GPU."""

    per_token: float
    window_per_token: float
    window: int
    state: float

    @classmethod
    def of(cls, geometry: Geometry, bits: float, ranks: int, more_layers: int, in_flight: int, states: int) -> "Cache":
        values = (geometry.layers + more_layers) * geometry.kv_heads * geometry.head_dim * (1 if geometry.latent else 2)
        return cls(
            values * bits / 8 / min(ranks, geometry.kv_heads),
            geometry.window_values * bits / 8 / ranks,
            geometry.window + in_flight,
            geometry.state_bytes * states / ranks,
        )

    def need(self, tokens: int) -> float:
        return (tokens * self.per_token + min(tokens, self.window) * self.window_per_token + self.state) / GIB

    def longest(self, gib: float, limit: int) -> int:
        low, high = 0, limit
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.need(middle) <= gib else (low, middle - 1)
        return low if low == limit or low < 1024 else low // 1024 * 1024


def overhead(load: Workload, gpu: Gpu) -> tuple[float, float, float]:
    """What vLLM takes from its share besides weights and cache: lowest, central and highest."""
    speculates = bool(load.args.get("speculative-config") or load.args.get("speculative"))
    batches = max((count(load.args.get("max-num-batched-tokens")) or 0) / 8192 - 1, 0)
    # A small model has small activations.
    scale = min(1, 0.3 + load.weights / load.ranks / 20)
    if gpu.unified:
        centre = 4 + 4.5 * speculates + min(batches, 10)
        return centre - 3.5, centre, centre + 6 * scale
    centre = (2 + 0.8 * speculates + 0.5 * (load.args.get("max-num-seqs", 256) > 64) + min(batches, 10) / 4) * scale
    return max(centre - 1.9, 0.1), centre, centre + 1.9 * scale


def _vllm_cache(load: Workload, geometry: Geometry) -> Cache:
    args = load.args
    kind = str(args.get("kv-cache-dtype", ENGINES[load.engine].default_cache_type))
    bits = 8 if "8" in kind else 4.5 if "4" in kind else geometry.cache_bits if kind == "auto" else 16
    speculation = args["speculative-config"] if isinstance(args.get("speculative-config"), dict) else {}
    stages = int(args.get("pipeline-parallel-size", 1)) or 1
    return Cache.of(
        geometry,
        bits / stages,
        max(load.ranks // stages, 1),
        more_layers=int("mtp" in str(speculation.get("method"))),
        in_flight=2 * (count(args.get("max-num-batched-tokens")) or 2048),
        states=2 + (count(speculation.get("num_speculative_tokens")) or 0),
    )


def _share_fix(load: Workload, gpu: Gpu, wanted: float, longest: int) -> str:
    share, length = (
        math.ceil(wanted / gpu.gib * 100) / 100,
        ENGINES[load.engine].context_flag,
    )
    fixes = [f"raise args.{SHARE} to {share:g}"] if share * gpu.gib <= gpu.usable[0] else []
    fixes += [f"lower args.{length} to {longest}"] if longest >= 1024 else []
    return ", or ".join(fixes) or "choose a smaller model or quantization, or spread it over more GPUs"


def by_share(load: Workload, gpu: Gpu, share: float) -> Estimate:
    """vLLM and Atlas take a share of the memory, and give the cache what the rest leaves of it."""
    args, budget = load.args, share * gpu.gib
    weights = max(load.weights / load.ranks - (count(args.get("cpu-offload-gb")) or 0), 0)
    weights /= 2 if load.geometry and load.geometry.float32 and args.get("dtype", "auto") != "float32" else 1
    quantization = _QUANTIZED_AT_LOAD.search(str(args.get("quantization", "")))
    if not load.weights or (quantization and not re.search("fp8|int8|bnb", load.name, re.IGNORECASE)):
        why = "its weights are quantized as they load" if load.weights else "the size of its weights is not known"
        return Estimate("unknown", why, claim=budget, least=budget)
    loaded, costs = weights + load.extra / load.ranks, overhead(load, gpu)
    low, centre, high = (budget - loaded - cost for cost in reversed(costs))
    at_best = high + weights * (1 - LEAST_LOADED)
    if pinned := count(args.get("kv-cache-memory-bytes")):
        low = centre = high = at_best = pinned / GIB
    parts = {"weights": weights, "draft": load.extra / load.ranks, "overhead": costs[1], "KV cache": max(centre, 0)}
    found = Estimate("fits", claim=budget, least=budget, parts=parts, kv=(low, centre, high))
    if pinned:
        found.claim, found.least = (max(budget, loaded + cost + centre) for cost in (costs[1], costs[0]))
    need, stated = 0.0, args.get(ENGINES[load.engine].context_flag, ENGINES[load.engine].default_context)
    longest = 0
    if geometry := load.geometry:
        cache, length = _vllm_cache(load, geometry), count(stated) or geometry.context
        # With `auto`, vLLM shortens the context until it fits.
        need = cache.need(length if stated is None or count(stated) else 1024)
        found.longest_context = cache.longest(centre, max(geometry.context, length))
        found.full_requests = max(centre, 0) / (cache.need(length) or 1) if cache.need(length) else None
        longest = cache.longest(low, length) or cache.longest(centre, length)
    if low <= need:
        found.verdict = "no" if at_best <= need else "tight"
        found.why = (
            f"its share is {budget:.1f} GiB, of which weights take {loaded:.1f} and overhead about {costs[1]:.1f}"
        )
        found.why += f", and one full-length request needs {need:.1f} more" if need else ""
        found.fix = (
            "raise args.kv-cache-memory-bytes" if pinned else _share_fix(load, gpu, loaded + costs[2] + need, longest)
        )
    elif not geometry:
        found.verdict, found.why = "unknown", "the weights fit, but the size of its KV cache is not known"
    return found


def _gguf_settings(load: Workload) -> tuple[int | None, int, float, str]:
    """Tokens in the whole cache, the slots that split it, its bits, and the setting for its length."""
    if load.engine == "ollama":
        slots, context = count(load.env.get("OLLAMA_NUM_PARALLEL")) or 1, count(load.env.get("OLLAMA_CONTEXT_LENGTH"))
        context = min(context, load.geometry.context) if context and load.geometry else context
        bits = _CACHE_BITS.get(load.env.get("OLLAMA_KV_CACHE_TYPE", ""), 16)
        return context and context * slots, slots, bits, "env.OLLAMA_CONTEXT_LENGTH"
    bits = sum(_CACHE_BITS.get(str(load.args.get(f"cache-type-{side}")), 16) for side in "kv") / 2
    return count(load.args.get("ctx-size")), count(load.args.get("parallel")) or 1, bits, "args.ctx-size"


def by_size(load: Workload, gpu: Gpu) -> Estimate:
    """llama.cpp and Ollama take what the weights and the context need, spread over all of their GPUs."""
    args, layers = load.args, load.args.get("n-gpu-layers")
    on_gpu_alone = layers in ("all", -1) or (count(layers) or 0) >= 99
    if not load.weights:
        return Estimate("unknown", "the size of its weights is not known")
    if not gpu.unified and (OFFLOADING & set(args)) - ({"n-gpu-layers"} if on_gpu_alone else set()):
        return Estimate("unknown", "a part of it stays in system memory")
    tokens, slots, bits, setting = _gguf_settings(load)
    buffers, kv = 1.5 * gpu.count, 0.0
    # llama.cpp keeps old prompts in system memory, which on a Spark is the same memory.
    prompts = (count(args.get("cache-ram", 8192)) or 0) / 1024 if gpu.unified and load.engine == "llamacpp" else 0
    fixed, room = load.weights + load.extra + buffers + prompts, gpu.usable[0] * gpu.count
    found = Estimate("fits", spills=load.engine == "llamacpp" and not (gpu.unified or on_gpu_alone))
    if geometry := load.geometry:
        cache = Cache.of(geometry, bits, 1, int("mtp" in str(args.get("spec-type"))), 512, 1)
        found.longest_context = cache.longest((room - fixed) / slots, geometry.context)
        # With no length given, it takes the longest that fits.
        each = tokens // slots if tokens else max(found.longest_context, min(4096, geometry.context))
        kv, found.full_requests = cache.need(each) * slots, slots
        found.kv = (kv * 0.8, kv, kv * 1.2)
    parts = {"weights": load.weights, "draft": load.extra, "overhead": buffers + prompts, "KV cache": kv}
    found.parts = {name: gib / gpu.count for name, gib in parts.items()}
    found.claim = (fixed + kv) / gpu.count
    found.least = ((load.weights + load.extra) * 0.96 + kv + 0.3) / gpu.count
    if found.claim > gpu.usable[0]:
        found.verdict = "no" if found.least > gpu.usable[1] else "tight"
        found.why = f"it needs about {fixed + kv:.1f} GiB, and {room:.1f} is there to use"
        shorter = (found.longest_context or 0) * (1 if load.engine == "ollama" else slots)
        found.fix = f"lower {setting} to {shorter}" if shorter >= 1024 else "choose a smaller quantization"
    elif not geometry:
        found.verdict, found.why = "unknown", "the weights fit, but the size of its KV cache is not known"
    return found


def ceiling(load: Workload, gpu: Gpu) -> float | None:
    """Tokens a second for one stream without speculation: each token reads the active weights once."""
    if not (load.weights and load.geometry and gpu.bandwidth):
        return None
    read = load.weights * GIB * load.geometry.active_share / (2 if load.geometry.float32 else 1)
    return gpu.bandwidth * 1e9 * int(load.args.get("tensor-parallel-size", 1)) / read
