"""What a model's layers keep between tokens, and its sum."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ..entry import Geometry

MAX_LAYERS = 10_000


class UnknownLayout(Exception):
    """The model arranges its cache in a way that has no formula here. The text says how that shows."""

    @classmethod
    def having(cls, names: Iterable[str]) -> "UnknownLayout":
        shown = ", ".join(name[:40] for name in sorted(names)[:3])
        return cls(f"has {shown}, which sparkfleet does not understand")


@dataclass(frozen=True)
class Attention:
    """The keys and values that one layer keeps for each token."""

    kv_heads: int
    # Of one head: a key's and a value's together, or those of the one vector that stands for both.
    values: float
    # The tokens that it keeps, or 0 for all.
    window: int = 0
    latent: bool = False


@dataclass(frozen=True)
class Recurrence:
    """A state that one layer keeps for a sequence of any length."""

    state_bytes: int


Cache = Attention | Recurrence


def summed(caches: list[Cache], context: int) -> Geometry:
    """Add up the layers. Where those with full attention differ in size, their mean stands for each."""
    attending = [each for each in caches if isinstance(each, Attention)]
    full = [each for each in attending if not each.window]
    sliding = [each for each in attending if each.window]
    typical = full or sliding
    kv_heads, latent = max(each.kv_heads for each in typical), typical[0].latent
    vectors = len(typical) * kv_heads * (1 if latent else 2)
    return Geometry(
        layers=len(full),
        kv_heads=kv_heads,
        head_dim=math.ceil(_values(typical) / vectors),
        context=context,
        latent=latent,
        window=max((each.window for each in sliding), default=0),
        window_values=math.ceil(_values(sliding)),
        state_bytes=sum(each.state_bytes for each in caches if isinstance(each, Recurrence)),
    )


def _values(layers: list[Attention]) -> float:
    return sum(each.kv_heads * each.values for each in layers)
