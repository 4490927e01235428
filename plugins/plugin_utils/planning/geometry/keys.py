"""Finds the keys of a config.json that may change the size of the cache, and that no formula here takes in."""

import re

from ....module_utils.contract.words import FreeForm
from .kinds import LISTS, Kind

# A key is taken to be about the layout if it has one of these words,
_LAYOUT = re.compile(
    r"(^|_)(layers?|blocks?|heads?|kv|keys?|query|attn|attention|windows?|sliding|swa|local|global|chunk|sparse|"
    r"mamba|ssm|conv\w*|linear|hybrid|recurr\w+|loops?|steps|index(er)?|compress|latent|mla|pattern|cache)(_|$)",
    re.IGNORECASE,
)
# unless it is about another part of the model, or about how numbers are computed and not how many are kept.
_HARMLESS = re.compile(
    r"vision|image|video|audio|multimodal|projector|resampler|layer_norm|"
    r"^(moe|mlp|ffn|experts?|router|mtp|lm_head|mm|spatial|freeze|rope|no_rope|relative_attention|activation)_|"
    r"(^|_)(bias|dropout|pdrop|dropout_prob|eps|epsilon|theta|scale|scalar|multiplier|softcapping|gate|act|"
    r"implementation|token_index|ignore_index|in_fp32|norm|layernorm|dtype|experts|limits?)$"
)
_ALSO_HARMLESS = {
    *("use_cache", "cache_implementation", "use_flash_attn", "use_flash_attention", "_attn_implementation_autoset"),
    *("attention_k_eq_v", "use_bidirectional_attention", "attn_temperature_tuning", "scale_attn_weights"),
    *("decoder_sparse_step", "interleave_moe_layer_step", "num_dense_layers", "enable_moe_block", "use_moe"),
    *("num_nextn_predict_layers", "hidden_size_per_layer_input", "vocab_size_per_layer_input"),
    *("chunk_size_feed_forward", "partial_rotary_factors", "swiglu_limits_shared", "eos_token_id", "intermediate_size"),
}
_ALWAYS_READ = {
    *("num_hidden_layers", "n_layer", "num_layers", "num_kv_shared_layers", "per_layer_config", "block_configs"),
    *("num_attention_heads", "n_head", "num_key_value_heads", "head_dim", "v_head_dim"),
    *("num_global_key_value_heads", "global_head_dim", "full_attention_interval", *LISTS),
    *("sliding_window", "sliding_window_size", "sliding_window_pattern", "_sliding_window_pattern"),
    *("use_sliding_window", "max_window_layers"),
}
_OF_LATENT = {"kv_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim", "qk_head_dim"}
_OF_COMPRESSED = {
    *("compress_rates", "index_head_dim", "index_n_heads", "index_topk", "qk_rope_head_dim", "num_hash_layers")
}
# Understood only in a model that has such a layer.
_OF_KIND = {
    Kind.SLIDING: {"swa_num_attention_heads", "swa_num_key_value_heads", "swa_head_dim", "swa_v_head_dim"},
    Kind.LINEAR: {
        *("linear_num_value_heads", "linear_value_head_dim", "linear_num_key_heads", "linear_key_head_dim"),
        "linear_conv_kernel_dim",
    },
    Kind.MAMBA: {
        *("mamba_num_heads", "mamba_head_dim", "ssm_state_size", "conv_kernel", "chunk_size", "use_mamba_kernels"),
        "attention_head_dim",
    },
    Kind.COMPRESSED: _OF_COMPRESSED,
    Kind.HEAVILY_COMPRESSED: _OF_COMPRESSED,
}


def _understood(config: FreeForm, kinds: list[Kind]) -> set[str]:
    known = _ALWAYS_READ.union(_ALSO_HARMLESS, *(_OF_KIND.get(kind, ()) for kind in set(kinds)))
    if config.get("kv_lora_rank"):
        known |= _OF_LATENT
    if config.get("hybrid_layer_pattern"):
        known.add("attention_chunk_size")  # MiMo's third name for its window
    return known


def not_understood(config: FreeForm, kinds: list[Kind]) -> list[str]:
    """List the keys that are set, and that speak of the layout or have a value for each layer."""
    known = _understood(config, kinds)
    return [
        key
        for key, value in config.items()
        if value and key not in known and not _HARMLESS.search(key)
        if _LAYOUT.search(key) or (isinstance(value, list) and len(value) == len(kinds) > 4)
    ]
