"""Finds the kind of each layer, from the many ways in which a config.json says it."""

from typing import Any

from ....module_utils.contract.words import FreeForm, Word
from .caches import MAX_LAYERS, UnknownLayout


class Kind(Word):
    FULL = "full_attention"
    SLIDING = "sliding_attention"
    LINEAR = "linear_attention"
    MAMBA = "mamba"
    # DeepSeek V4's: a window, and one vector for each 4 or 128 tokens.
    COMPRESSED = "compressed_sparse_attention"
    HEAVILY_COMPRESSED = "heavily_compressed_attention"
    # It keeps nothing.
    NONE = "none"


# The keys that list the layers, each with its marks.
_NAMES = {str(kind): kind for kind in Kind} | {"attention": Kind.FULL, "moe": Kind.NONE, "mlp": Kind.NONE}
LISTS: dict[str, dict[Any, Kind]] = {
    "layer_types": _NAMES,
    "layers_block_type": _NAMES,
    "hybrid_override_pattern": {"*": Kind.FULL, "M": Kind.MAMBA, "-": Kind.NONE, "E": Kind.NONE},
    "hybrid_layer_pattern": {0: Kind.FULL, 1: Kind.SLIDING},
    "compress_ratios": {0: Kind.SLIDING, 4: Kind.COMPRESSED, 128: Kind.HEAVILY_COMPRESSED},
    "attn_type_list": {1: Kind.FULL},
}
# Families whose code, not their configuration, says that one of so many layers has full attention. 0 is for none.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3_text": 6, "gpt_oss": 2}
_WINDOW_PERIODS |= dict.fromkeys(("mistral", "ministral", "mixtral", "phi3", "phimoe", "starcoder2"), 0)


def first(config: FreeForm, *names: str) -> Any:
    """Return the value of the first of these keys that is set, or 0."""
    return next((config[name] for name in names if config.get(name)), 0)


def window(config: FreeForm) -> int:
    """Return the tokens that a sliding layer keeps, or 0 if the window is switched off."""
    return first(config, "sliding_window", "sliding_window_size") if config.get("use_sliding_window", True) else 0


def context(config: FreeForm) -> int:
    return int(first(config, "max_position_embeddings", "n_positions"))


def _listed(config: FreeForm, key: str, count: int) -> list[Kind]:
    # A list can go on with the layers of an MTP head.
    marks = list(config[key])[: count or None]
    if unknown := {f"{key}: {mark}" for mark in marks if mark not in LISTS[key]}:
        raise UnknownLayout.having(unknown)
    if len(marks) < count:
        raise UnknownLayout(f"has {count} layers, and {len(marks)} in {key}")
    found = [LISTS[key][mark] for mark in marks]
    if "mamba_num_heads" in config:
        # transformers saves Mamba's layers under the name of linear attention.
        return [Kind.MAMBA if kind == Kind.LINEAR else kind for kind in found]
    return found


def _periodic(count: int, period: int, otherwise: Kind) -> list[Kind]:
    return [Kind.FULL if period and number % period == 0 else otherwise for number in range(1, count + 1)]


def _window_period(config: FreeForm) -> int:
    period = first(config, "sliding_window_pattern", "_sliding_window_pattern")
    period = period or _WINDOW_PERIODS.get(config.get("model_type", ""))
    if not isinstance(period, int):
        raise UnknownLayout("has a sliding_window, and does not say in a known form which layers use it")
    return period


def of_layers(config: FreeForm) -> list[Kind]:
    """List each layer's kind."""
    count = first(config, "num_hidden_layers", "n_layer", "num_layers")
    if max(count, *(len(config.get(key) or ()) for key in LISTS)) > MAX_LAYERS:
        raise UnknownLayout(f"has more than {MAX_LAYERS} layers")
    if key := next((key for key in LISTS if config.get(key)), None):
        return _listed(config, key, count)
    if period := config.get("full_attention_interval"):
        return _periodic(count, period, Kind.LINEAR)
    if 0 < window(config) < context(config):
        return _periodic(count, _window_period(config), Kind.SLIDING)
    return [Kind.FULL] * count
