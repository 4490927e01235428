"""Reads a model's geometry from its config.json, or from the start of a GGUF. None if it does not tell."""

import io
import json
import struct
from typing import Any

from ...module_utils.contract.legacy import Doc
from .entry import Geometry

# The model's own keys come before the tokenizer's long lists.
GGUF_HEAD_BYTES = 64 << 10
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, struct.error)
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_MAX_LAYERS = 10_000
# GGUF names a window but not the layers that have it: of so many layers, one has full attention.
_WINDOW_PERIODS = {"gpt-oss": 2, "gptoss": 2, "gemma2": 2, "gemma3": 6, "gemma4": 6}


def _first(config: Doc, *names: str) -> Any:
    return next((config[name] for name in names if config.get(name)), 0)


def _layer_kinds(config: Doc) -> list[str]:
    if kinds := _first(config, "layer_types", "layers_block_type"):
        return ["full_attention" if kind == "attention" else kind for kind in kinds]
    if pattern := config.get("hybrid_override_pattern"):
        return [{"*": "full_attention", "M": "mamba"}.get(mark, "none") for mark in pattern]
    numbers = range(1, min(_first(config, "num_hidden_layers", "n_layer", "num_layers"), _MAX_LAYERS) + 1)
    if period := config.get("full_attention_interval"):
        return ["linear_attention" if number % period else "full_attention" for number in numbers]
    if config.get("sliding_window") and config.get("use_sliding_window", True):
        period = config.get("sliding_window_pattern") or (6 if "gemma3" in config.get("model_type", "") else 0)
        return ["full_attention" if period and number % period == 0 else "sliding_attention" for number in numbers]
    return ["full_attention" for _ in numbers]


def _state_bytes(config: Doc) -> int:
    """Of one layer: the recurrent state in 32 bits, and a short convolution's in 16."""
    if "linear_num_value_heads" in config:
        values = config["linear_num_value_heads"] * config["linear_value_head_dim"]
        keys = config["linear_num_key_heads"] * config["linear_key_head_dim"]
        convolution = (config["linear_conv_kernel_dim"] - 1) * (2 * keys + values)
        return int(values * config["linear_key_head_dim"] * 4 + convolution * 2)
    return int(config["mamba_num_heads"] * config["mamba_head_dim"] * config["ssm_state_size"] * 4)


def _active_share(config: Doc, layers: int, attention: int) -> float:
    experts = _first(config, "num_experts", "num_local_experts", "n_routed_experts")
    chosen = _first(config, "num_experts_per_tok", "top_k_experts", "experts_per_token")
    if not (experts and chosen):
        return 1
    hidden = config["hidden_size"]
    expert = 3 * hidden * _first(config, "moe_intermediate_size", "intermediate_size")
    shared = 3 * hidden * config.get("shared_expert_intermediate_size", 0)
    shared += expert * (config.get("n_shared_experts") or 0)
    shared += 3 * hidden * config["intermediate_size"] if config.get("enable_moe_block") else 0
    always = layers * (attention + shared) + hidden * config.get("vocab_size", 0)
    return float(round((always + layers * chosen * expert) / (always + layers * experts * expert), 3))


def _geometry(whole: Doc) -> Geometry | None:
    config = whole | (whole.get("text_config") or {})
    kinds = _layer_kinds(config)
    recurrent = sum(kind in ("linear_attention", "mamba") for kind in kinds)
    known = {"full_attention", "sliding_attention", "linear_attention", "mamba", "none", "moe", "mlp"}
    # Compressed and sparse attention keep less than any formula here says.
    if not kinds or set(kinds) - known or _first(config, "compress_ratios", "linear_attn_config", "index_topk"):
        return None
    heads, hidden = _first(config, "num_attention_heads", "n_head"), _first(config, "hidden_size", "n_embd")
    kv_heads, head_dim = config.get("num_key_value_heads") or heads, config.get("head_dim") or hidden // heads
    caching = kinds[: len(kinds) - (config.get("num_kv_shared_layers") or 0)]
    sliding, quantization = caching.count("sliding_attention"), config.get("quantization_config") or {}
    latent = config.get("kv_lora_rank") and config["kv_lora_rank"] + config["qk_rope_head_dim"]
    return Geometry(
        layers=caching.count("full_attention"),
        kv_heads=1 if latent else config.get("num_global_key_value_heads") or kv_heads,
        head_dim=latent or config.get("global_head_dim") or head_dim,
        context=_first(config, "max_position_embeddings", "n_positions"),
        latent=bool(latent),
        window=config["sliding_window"] if sliding else 0,
        window_values=sliding * 2 * kv_heads * head_dim,
        state_bytes=recurrent and recurrent * _state_bytes(config),
        cache_bits=8 if _first(quantization, "kv_cache_scheme", "kv_cache_quant_algo") else 16,
        float32=_first(config, "dtype", "torch_dtype") == "float32" and not quantization,
        active_share=_active_share(config, len(kinds), 2 * hidden * head_dim * (heads + kv_heads)),
    )


def from_config(text: bytes) -> Geometry | None:
    try:
        return _geometry(json.loads(text))
    except _MALFORMED:
        return None


def _read(stream: io.BytesIO, kind: int) -> Any:
    if kind == _STRING:
        return stream.read(min(_read(stream, 10), GGUF_HEAD_BYTES)).decode(errors="replace")
    if kind == _ARRAY:
        inner, count = _read(stream, 4), _read(stream, 10)
        return [_read(stream, inner) for _ in range(count)]
    layout = struct.Struct(f"<{_SCALARS[kind]}")
    return layout.unpack(stream.read(layout.size))[0]


def _metadata(head: bytes) -> Doc:
    stream, found = io.BytesIO(head), {}
    if stream.read(4) != b"GGUF":
        return {}
    try:
        _, _, count = (_read(stream, kind) for kind in (4, 10, 10))
        for _ in range(count):
            key = _read(stream, _STRING)
            found[key] = _read(stream, _read(stream, 4))
    except struct.error:
        pass  # the end of what was fetched
    return found


def _as_config(metadata: Doc) -> Doc:
    family = metadata["general.architecture"]
    own = {key.removeprefix(f"{family}."): value for key, value in metadata.items()}
    names = {
        "hidden_size": "embedding_length",
        "num_attention_heads": "attention.head_count",
        "num_key_value_heads": "attention.head_count_kv",
        "head_dim": "attention.key_length",
        "max_position_embeddings": "context_length",
        "full_attention_interval": "full_attention_interval",
        "num_experts": "expert_count",
        "num_experts_per_tok": "expert_used_count",
        "moe_intermediate_size": "expert_feed_forward_length",
        "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
        "vocab_size": "vocab_size",
        "kv_lora_rank": "attention.kv_lora_rank",
        "qk_rope_head_dim": "rope.dimension_count",
        "sliding_window": "attention.sliding_window",
    }
    config = {name: own[key] for name, key in names.items() if key in own}
    config["num_hidden_layers"] = own["block_count"] - own.get("nextn_predict_layers", 0)
    if isinstance(heads := config.get("num_key_value_heads"), list) and len(set(heads) - {0}) == 1:
        config["num_key_value_heads"] = max(heads)
    if config.get("sliding_window"):
        config["sliding_window_pattern"] = _WINDOW_PERIODS.get(family, 1)
    if "ssm.state_size" in own:
        size = own["ssm.state_size"]
        config |= {"linear_key_head_dim": size, "linear_value_head_dim": size}
        config |= {
            "linear_num_value_heads": own["ssm.inner_size"] // size,
            "linear_num_key_heads": own["ssm.group_count"],
        }
        config |= {"linear_conv_kernel_dim": own["ssm.conv_kernel"]}
        config["full_attention_interval"] = own["full_attention_interval"]
    return config


def from_gguf(head: bytes) -> Geometry | None:
    try:
        return _geometry(_as_config(_metadata(head)))
    except _MALFORMED:
        return None
