"""Reads the geometry from a config.json, layer by layer as vLLM allocates it."""

from collections.abc import Callable

from ....module_utils.contract.words import FreeForm
from ..entry import Geometry
from . import keys, kinds
from .caches import Attention, Cache, Recurrence, UnknownLayout, summed
from .kinds import Kind, first

_TOKENS_PER_VECTOR = {Kind.COMPRESSED: 4, Kind.HEAVILY_COMPRESSED: 128}
# What per_layer_config may change.
_PER_LAYER = {"head_dim", "v_head_dim", "num_key_value_heads", "num_attention_heads", "intermediate_size"}


def _heads(config: FreeForm) -> int:
    return int(first(config, "num_attention_heads", "n_head"))


def _head_dim(config: FreeForm) -> int:
    stated = first(config, "head_dim", "attention_head_dim")
    return int(stated or first(config, "hidden_size", "n_embd") // _heads(config))


def _full(config: FreeForm) -> Attention:
    if rank := config.get("kv_lora_rank"):
        return Attention(1, rank + config["qk_rope_head_dim"], latent=True)
    kv_heads = first(config, "num_global_key_value_heads", "num_key_value_heads") or _heads(config)
    key = config.get("global_head_dim") or _head_dim(config)
    return Attention(kv_heads, key + (config.get("v_head_dim") or key))


def _sliding(config: FreeForm) -> Attention:
    if config.get("kv_lora_rank") or not kinds.window(config):
        raise UnknownLayout("has sliding layers of a form that sparkfleet does not understand")
    kv_heads = first(config, "swa_num_key_value_heads", "num_key_value_heads") or _heads(config)
    key = config.get("swa_head_dim") or _head_dim(config)
    return Attention(kv_heads, key + (first(config, "swa_v_head_dim", "v_head_dim") or key), kinds.window(config))


def _linear(config: FreeForm) -> Recurrence:
    """Size the recurrent state in 32 bits, and a short convolution's in 16."""
    values = config["linear_num_value_heads"] * config["linear_value_head_dim"]
    keys = config["linear_num_key_heads"] * config["linear_key_head_dim"]
    convolution = (config["linear_conv_kernel_dim"] - 1) * (2 * keys + values)
    return Recurrence(int(values * config["linear_key_head_dim"] * 4 + convolution * 2))


def _mamba(config: FreeForm) -> Recurrence:
    return Recurrence(int(config["mamba_num_heads"] * config["mamba_head_dim"] * config["ssm_state_size"] * 4))


_SIZERS: dict[Kind, Callable[[FreeForm], Cache]] = {
    Kind.FULL: _full,
    Kind.SLIDING: _sliding,
    Kind.LINEAR: _linear,
    Kind.MAMBA: _mamba,
}


def _compressed(config: FreeForm, kind: Kind) -> list[Cache]:
    """Size a layer of DeepSeek V4, in bytes: its cache has 8 bits.

    The compressors' working state has 32 bits, and is kept for each token in flight, as a window is.
    """
    window, head = kinds.window(config), config["head_dim"]
    # The rotary part has 16 bits, and there are 8 bytes of scales.
    vector = head + config.get("qk_rope_head_dim", 64) + 8
    if kind == Kind.SLIDING:
        return [Attention(1, vector, window, latent=True)]
    kept, working = vector, 2 * head * 4
    if kind == Kind.COMPRESSED:
        # It has an index, and its compressors overlap.
        kept += config["index_head_dim"] + 4
        working = 4 * (head + config["index_head_dim"]) * 4
    return [
        Attention(1, kept / _TOKENS_PER_VECTOR[kind], latent=True),
        Attention(1, vector + working, window, latent=True),
    ]


def _layer_config(config: FreeForm, own: FreeForm) -> FreeForm:
    """Apply one layer's entry in per_layer_config."""
    if unknown := {f"per_layer_config: {key}" for key in own if key not in _PER_LAYER}:
        raise UnknownLayout.having(unknown)
    return config | own if own else config


def _block(config: FreeForm, attention: FreeForm) -> list[Cache]:
    """Size one of block_configs, in which Nemotron's pruned models describe each layer."""
    if attention.get("no_op") or attention.get("replace_with_linear"):
        return []
    if unknown := {f"block_configs: {key}" for key, value in attention.items() if value and key != "n_heads_in_group"}:
        raise UnknownLayout.having(unknown)
    return [Attention(_heads(config) // attention["n_heads_in_group"], 2 * _head_dim(config))]


def _caches(config: FreeForm, layers: list[Kind]) -> list[Cache]:
    if blocks := config.get("block_configs"):
        if len(blocks) != len(layers) or set(layers) != {Kind.FULL}:
            raise UnknownLayout.having(["block_configs"])
        return [cache for block in blocks for cache in _block(config, block["attention"])]
    if _is_compressed(layers):
        return [cache for kind in layers for cache in _compressed(config, kind)]
    changes = {int(number): own for number, own in (config.get("per_layer_config") or {}).items()}
    # The last layers can read the caches of earlier ones.
    keeping = layers[: len(layers) - (config.get("num_kv_shared_layers") or 0)]
    return [
        _SIZERS[kind](_layer_config(config, changes.get(number, {})))
        for number, kind in enumerate(keeping)
        if kind != Kind.NONE
    ]


def _is_compressed(layers: list[Kind]) -> bool:
    return not set(layers).isdisjoint(_TOKENS_PER_VECTOR)


def _active_share(config: FreeForm, layers: int) -> float:
    """Estimate the share of the weights that one token reads."""
    experts = first(config, "num_experts", "num_local_experts", "n_routed_experts")
    chosen = first(config, "num_experts_per_tok", "top_k_experts", "experts_per_token")
    if not (experts and chosen):
        return 1
    hidden, heads = config["hidden_size"], _heads(config)
    attention = 2 * hidden * _head_dim(config) * (heads + (config.get("num_key_value_heads") or heads))
    expert = 3 * hidden * first(config, "moe_intermediate_size", "expert_intermediate_size", "intermediate_size")
    shared = 3 * hidden * first(config, "shared_expert_intermediate_size")
    shared += expert * first(config, "n_shared_experts")
    if config.get("enable_moe_block"):
        shared += 3 * hidden * config["intermediate_size"]
    always = layers * (attention + shared) + hidden * config.get("vocab_size", 0)
    return float(round((always + layers * chosen * expert) / (always + layers * experts * expert), 3))


def geometry(whole: FreeForm) -> Geometry:
    """Read a whole configuration, in which a multimodal model nests that of its language model."""
    config = whole | (first(whole, "text_config", "llm_config") or {})
    layers = kinds.of_layers(config)
    if unknown := keys.not_understood(config, layers):
        raise UnknownLayout.having(unknown)
    quantization = config.get("quantization_config") or {}
    has_8_bits = _is_compressed(layers) or first(quantization, "kv_cache_scheme", "kv_cache_quant_algo")
    found = summed(_caches(config, layers), kinds.context(config)).model_dump()
    found["cache_bits"] = 8 if has_8_bits else 16
    found["float32"] = first(config, "dtype", "torch_dtype") == "float32" and not quantization
    found["active_share"] = _active_share(config, len(layers))
    return Geometry.model_validate(found)
