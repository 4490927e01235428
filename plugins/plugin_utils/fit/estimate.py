"""The parts of an estimate of how one server uses one GPU's memory. Sizes are GiB. See docs/reference/fit.md."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ...module_utils.contract.units import GIB
from ...module_utils.contract.words import FreeForm
from ..planning.budget import Verdict
from ..planning.schema import Geometry, Settings

DEFAULT_FLOOR: float = Settings.model_fields["memory_floor_gib"].default
# What an idle Spark's system takes.
LEAST_SYSTEM, MOST_SYSTEM = 5.1, 6.7
# A start can take this much more than the engine's share for some seconds.
_START_UP = 8
# The least that a server's own processes take beside its share.
_PROCESSES = 0.7
WEIGHTS_UNKNOWN = "the size of its weights is not known"
CACHE_UNKNOWN = "the weights fit, but the size of its KV cache is not known"


class Range(NamedTuple):
    low: float
    centre: float
    high: float


@dataclass(frozen=True)
class Gpu:
    gib: float
    unified: bool = False
    bandwidth: float = 0
    count: int = 1
    # What the memory guard keeps free of unified memory.
    floor: float = DEFAULT_FLOOR

    @property
    def comfortable(self) -> float:
        """What all servers together can have with room to spare."""
        return self.gib - MOST_SYSTEM - self.floor - _START_UP if self.unified else self.gib * 0.97

    @property
    def at_most(self) -> float:
        """What all servers together can have at the very most."""
        return self.gib - LEAST_SYSTEM - self.floor - _PROCESSES if self.unified else self.gib

    def verdict(self, claim: float, least: float) -> Verdict:
        """Judge servers that are likely to take `claim`, and at best take `least`."""
        if claim <= self.comfortable:
            return Verdict.FITS
        return Verdict.NO if least > self.at_most else Verdict.TIGHT


@dataclass
class Workload:
    engine: str
    weights: float
    geometry: Geometry | None
    args: FreeForm = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    # A draft model or a projector.
    extra: float = 0
    ranks: int = 1
    name: str = ""


@dataclass
class Estimate:
    verdict: Verdict
    why: str = ""
    fix: str = ""
    # What it takes of each of its GPUs: `claim` in all, and at best `least`.
    claim: float = 0
    least: float = 0
    parts: dict[str, float] = field(default_factory=dict)
    kv: Range | None = None
    longest_context: int | None = None
    full_requests: float | None = None
    # It would run all the same, slowly, with the rest in system memory.
    spills: bool = False
    # Where the trouble is that its share leaves the system too little: the share that is advised.
    safe_share: float | None = None


def count(value: object) -> int | None:
    """Read a size as vLLM does: 32k is 32,000, and 32K is 32,768. None for `auto` and -1."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)([kmgtKMGT]?)", str(value))
    if not match:
        return None
    power = " kmgt".index(match[2].lower() or " ")
    return int(float(match[1]) * (1024 if match[2].isupper() else 1000) ** power) or None


@dataclass
class Cache:
    """Bytes of KV cache that one request needs on one GPU."""

    per_token: float
    window_per_token: float
    window: int
    state: float

    @classmethod
    def of(cls, geometry: Geometry, bits: float, ranks: int, more_layers: int, in_flight: int, states: int) -> "Cache":
        """Size it for one of `ranks` GPUs. A window also keeps the tokens `in_flight`."""
        values = (geometry.layers + more_layers) * geometry.kv_heads * geometry.head_dim * (1 if geometry.latent else 2)
        return cls(
            values * bits / 8 / min(ranks, geometry.kv_heads),
            # Each rank has the whole of a latent vector.
            geometry.window_values * bits / 8 / (1 if geometry.latent else ranks),
            geometry.window + in_flight,
            geometry.state_bytes * states / ranks,
        )

    def need(self, tokens: int) -> float:
        """Return the GiB for a request of this length."""
        return (tokens * self.per_token + min(tokens, self.window) * self.window_per_token + self.state) / GIB

    def longest(self, gib: float, limit: int) -> int:
        """Find the longest request that fits, up to the limit, and round it down to whole Ki tokens."""
        low, high = 0, limit
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.need(middle) <= gib else (low, middle - 1)
        return low if low == limit or low < 1024 else low // 1024 * 1024


def ceiling(load: Workload, gpu: Gpu) -> float | None:
    """Return the tokens a second for one stream without speculation: each token reads the active weights once."""
    if not (load.weights and load.geometry and gpu.bandwidth):
        return None
    read = load.weights * GIB * load.geometry.active_share / (2 if load.geometry.float32 else 1)
    return gpu.bandwidth * 1e9 * int(load.args.get("tensor-parallel-size", 1)) / read
