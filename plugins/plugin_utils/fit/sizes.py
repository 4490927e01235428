"""The estimate for llama.cpp and Ollama, which take what the weights and the context need, over all their GPUs."""

from typing import NamedTuple

from ..engines.llamacpp import OFFLOADING
from ..planning.budget import Verdict
from ..planning.schema import Geometry
from .estimate import CACHE_UNKNOWN, WEIGHTS_UNKNOWN, Cache, Estimate, Gpu, Range, Workload, count

_CACHE_BITS = {"f32": 32, "q8_0": 8.5, "q5_1": 6, "q5_0": 5.5, "q4_1": 5, "q4_0": 4.5, "iq4_nl": 4.5}
_BUFFERS_PER_GPU = 1.5


class _Context(NamedTuple):
    # The tokens of one slot, if the settings say.
    tokens: int | None
    slots: int
    bits: float
    # The setting for its length, and how many slots that is the sum of.
    setting: str
    slots_in_setting: int


def _context(load: Workload) -> _Context:
    if load.engine == "ollama":
        tokens = count(load.env.get("OLLAMA_CONTEXT_LENGTH"))
        if tokens and load.geometry:
            tokens = min(tokens, load.geometry.context)
        bits = _CACHE_BITS.get(load.env.get("OLLAMA_KV_CACHE_TYPE", ""), 16)
        return _Context(tokens, count(load.env.get("OLLAMA_NUM_PARALLEL")) or 1, bits, "env.OLLAMA_CONTEXT_LENGTH", 1)
    bits = sum(_CACHE_BITS.get(str(load.args.get(f"cache-type-{side}")), 16) for side in "kv") / 2
    tokens, slots = count(load.args.get("ctx-size")), count(load.args.get("parallel")) or 1
    return _Context(tokens and tokens // slots, slots, bits, "args.ctx-size", slots)


def _has_all_layers_on_gpu(load: Workload) -> bool:
    layers = load.args.get("n-gpu-layers")
    return layers in ("all", -1) or (count(layers) or 0) >= 99


def _offloads(load: Workload) -> bool:
    flags = OFFLOADING & set(load.args)
    return bool(flags - {"n-gpu-layers"} if _has_all_layers_on_gpu(load) else flags)


def _overhead(load: Workload, gpu: Gpu) -> float:
    buffers = _BUFFERS_PER_GPU * gpu.count
    if gpu.unified and load.engine == "llamacpp":
        # It keeps old prompts in system memory, which on a Spark is the same memory.
        return buffers + (count(load.args.get("cache-ram", 8192)) or 0) / 1024
    return buffers


def _fit_requests(found: Estimate, load: Workload, geometry: Geometry, room: float) -> float:
    """Set how long and how many requests can be in this much memory, and return the size of the KV cache."""
    context = _context(load)
    in_flight = geometry.context if load.args.get("swa-full") else 512
    cache = Cache.of(geometry, context.bits, 1, int("mtp" in str(load.args.get("spec-type"))), in_flight, 1)
    found.longest_context = cache.longest(room / context.slots, geometry.context)
    # With no length given, it takes the longest that fits.
    tokens = context.tokens or max(found.longest_context, min(4096, geometry.context))
    kv = cache.need(tokens) * context.slots
    found.kv, found.full_requests = Range(kv * 0.8, kv, kv * 1.2), context.slots
    return kv


def _less_need(load: Workload, longest: int) -> str:
    context = _context(load)
    shorter = longest * context.slots_in_setting
    return f"lower {context.setting} to {shorter}" if shorter >= 1024 else "choose a smaller quantization"


def by_size(load: Workload, gpu: Gpu) -> Estimate:
    """Estimate whether the weights, the buffers and the whole context fit into the GPUs."""
    if not load.weights:
        return Estimate(Verdict.UNKNOWN, WEIGHTS_UNKNOWN)
    if not gpu.unified and _offloads(load):
        return Estimate(Verdict.UNKNOWN, "a part of it stays in system memory")
    overhead, room = _overhead(load, gpu), gpu.comfortable * gpu.count
    fixed = load.weights + load.extra + overhead
    found = Estimate(
        Verdict.FITS, spills=load.engine == "llamacpp" and not (gpu.unified or _has_all_layers_on_gpu(load))
    )
    kv = _fit_requests(found, load, load.geometry, room - fixed) if load.geometry else 0
    parts = {"weights": load.weights, "draft": load.extra, "overhead": overhead, "KV cache": kv}
    found.parts = {name: gib / gpu.count for name, gib in parts.items()}
    found.claim = (fixed + kv) / gpu.count
    found.least = ((load.weights + load.extra) * 0.96 + kv + 0.3) / gpu.count
    found.verdict = gpu.verdict(found.claim, found.least)
    if found.verdict != Verdict.FITS:
        found.why = f"it needs about {fixed + kv:.1f} GiB, and {room:.1f} is there to use"
        found.fix = _less_need(load, found.longest_context or 0)
    elif not load.geometry:
        found.verdict, found.why = Verdict.UNKNOWN, CACHE_UNKNOWN
    return found
