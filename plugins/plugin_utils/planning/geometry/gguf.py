"""Turns the metadata at the start of a GGUF into the keys of a config.json."""

import io
import re
import struct
from typing import Any

from ....module_utils.contract.words import FreeForm
from .caches import MAX_LAYERS, UnknownLayout
from .kinds import Kind

# The model's own keys come before the tokenizer's long lists.
GGUF_HEAD_BYTES = 64 << 10
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_UINT32, _STRING, _ARRAY, _UINT64 = 4, 8, 9, 10
_AS_IN_CONFIG = {
    "embedding_length": "hidden_size",
    "context_length": "max_position_embeddings",
    "vocab_size": "vocab_size",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.key_length": "head_dim",
    "attention.value_length": "v_head_dim",
    "attention.key_length_swa": "swa_head_dim",
    "attention.value_length_swa": "swa_v_head_dim",
    "attention.kv_lora_rank": "kv_lora_rank",
    "attention.sliding_window": "sliding_window",
    "attention.shared_kv_layers": "num_kv_shared_layers",
}
_LAYOUT = re.compile(r"(attention|ssm|kda|wkv|shortconv)\.|.*(loop|recurr)")
_READ_OR_HARMLESS = re.compile(
    r"attention\.(head_count_kv|sliding_window_pattern|causal|q_lora_rank|(key|value)_length_mla|clamp_kqv|"
    r"\w*(epsilon|scale|bias|temperature_length))|"
    r"ssm\.(state_size|inner_size|group_count|conv_kernel|time_step_rank|v_head_reordered)"
)
# Where a GGUF has no pattern, llama.cpp knows that one of so many layers has full attention. 1 ignores the window.
_WINDOW_PERIODS = {"gpt-oss": 2, "gptoss": 2, "gemma2": 2, "gemma3": 6, "cohere2": 4, "llama": 1, "phi3": 1}


def _read(stream: io.BytesIO, kind: int) -> Any:
    if kind == _STRING:
        return stream.read(min(_read(stream, _UINT64), GGUF_HEAD_BYTES)).decode(errors="replace")
    if kind == _ARRAY:
        inner, count = _read(stream, _UINT32), _read(stream, _UINT64)
        return [_read(stream, inner) for _ in range(count)]
    layout = struct.Struct(f"<{_SCALARS[kind]}")
    return layout.unpack(stream.read(layout.size))[0]


def _metadata(head: bytes) -> FreeForm:
    stream, key = io.BytesIO(head), ""
    if stream.read(4) != b"GGUF":
        raise ValueError("not a GGUF")
    found = {}
    try:
        _version, _tensors, count = (_read(stream, kind) for kind in (_UINT32, _UINT64, _UINT64))
        for _ in range(count):
            key = _read(stream, _STRING)
            found[key] = _read(stream, _read(stream, _UINT32))
    except struct.error:
        if not key.startswith("tokenizer."):
            raise UnknownLayout(f"goes on beyond the {GGUF_HEAD_BYTES >> 10} KiB that are read") from None
    return found


def _for_each_layer(value: Any, count: int) -> list[Any]:
    return value[:count] if isinstance(value, list) else [value] * count


def _one_in(period: int, count: int, otherwise: Kind) -> list[Kind]:
    return [otherwise if number % period else Kind.FULL for number in range(1, count + 1)]


def _layer_kinds(own: FreeForm, family: str, count: int) -> list[Kind]:
    if "ssm.state_size" in own:
        return _one_in(own["full_attention_interval"], count, Kind.LINEAR)
    if not own.get("attention.sliding_window"):
        return [Kind.FULL] * count
    pattern = own.get("attention.sliding_window_pattern") or _WINDOW_PERIODS.get(family)
    if not pattern:
        raise UnknownLayout("has a sliding window, and does not say which layers use it")
    if isinstance(pattern, list):
        return [Kind.SLIDING if slides else Kind.FULL for slides in pattern]
    return _one_in(pattern, count, Kind.SLIDING)


def _linear_attention(own: FreeForm) -> FreeForm:
    size = own["ssm.state_size"]
    return {
        "linear_key_head_dim": size,
        "linear_value_head_dim": size,
        "linear_num_value_heads": own["ssm.inner_size"] // size,
        "linear_num_key_heads": own["ssm.group_count"],
        "linear_conv_kernel_dim": own["ssm.conv_kernel"],
    }


def _with_kv_heads(config: FreeForm, own: FreeForm) -> FreeForm:
    """Add the KV heads, which can differ between layers. A layer with none has no attention."""
    heads = own.get("attention.head_count_kv", config["num_attention_heads"])
    each = _for_each_layer(heads, config["num_hidden_layers"])
    kinds = [
        kind if count or kind == Kind.LINEAR else Kind.NONE
        for kind, count in zip(config["layer_types"], each, strict=False)
    ]
    changes = {number: {"num_key_value_heads": count} for number, count in enumerate(each)}
    return config | {"layer_types": kinds, "num_key_value_heads": max(each), "per_layer_config": changes}


def _is_understood(key: str) -> bool:
    return key in _AS_IN_CONFIG or not _LAYOUT.match(key) or bool(_READ_OR_HARMLESS.fullmatch(key))


def as_config(head: bytes) -> FreeForm:
    """Describe the model as its config.json would."""
    metadata = _metadata(head)
    family = metadata["general.architecture"]
    own = {key.removeprefix(f"{family}."): value for key, value in metadata.items() if key.startswith(f"{family}.")}
    if unknown := [key for key, value in own.items() if value and not _is_understood(key)]:
        raise UnknownLayout.having(unknown)
    count = own["block_count"] - own.get("nextn_predict_layers", 0)
    if count > MAX_LAYERS:
        raise UnknownLayout(f"has more than {MAX_LAYERS} layers")
    config = {name: own[key] for key, name in _AS_IN_CONFIG.items() if key in own}
    config |= {"num_hidden_layers": count, "layer_types": _layer_kinds(own, family, count)}
    if "kv_lora_rank" in config:
        config["qk_rope_head_dim"] = own["rope.dimension_count"]
    if "ssm.state_size" in own:
        config |= _linear_attention(own)
    return _with_kv_heads(config, own)
