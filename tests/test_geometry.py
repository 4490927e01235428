"""The layouts that a config.json or a GGUF can state."""

import contextlib
import json
import struct

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.fit.estimate import Cache
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import geometry
from hypothesis import given
from hypothesis import strategies as st

from lab.standins import hub

BASE = {"num_hidden_layers": 6, "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 64}
BASE |= {"hidden_size": 1024, "max_position_embeddings": 32768}
ONE_FULL = ["sliding_attention"] * 5 + ["full_attention"]
COMPRESSED = {"compress_ratios": [0, 0, 4, 128, 4, 128, 0], "sliding_window": 128, "head_dim": 512}
COMPRESSED |= {"qk_rope_head_dim": 64, "index_head_dim": 128, "index_topk": 512}


def read(changes):
    return geometry.read(json.dumps(BASE | changes).encode(), is_gguf=False)


def values(found):
    """The values that one token adds for good, and those that it adds while it is in the window."""
    cache = Cache.of(found, 8, 1, 0, 0, 1)
    return cache.per_token, cache.window_per_token


def block(group):
    return {"attention": {"n_heads_in_group": group, "no_op": not group}, "ffn": {"no_op": False}}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"attention_dropout": 0.1, "use_cache": True, "moe_layer_freq": [1] * 6, "novel_layers": None}, (3072, 0)),
        ({"block_configs": [block(each) for each in (8, 8, None, None, 4, None)]}, ((2 + 2 + 4) * 128, 0)),
        (
            {"hybrid_layer_pattern": [0, 1, 1, 0, 1, 1], "sliding_window": 128}
            | {"v_head_dim": 32, "swa_num_key_value_heads": 8},
            (2 * 4 * 96, 4 * 8 * 96),
        ),
        ({"layer_types": ONE_FULL, "sliding_window": 512, "per_layer_config": {"05": {"head_dim": 256}}}, (2048, 2560)),
        ({"layer_types": [*ONE_FULL, "full_attention"], "sliding_window": 512}, (512, 2560)),
        ({"model_type": "gemma2", "sliding_window": 512}, (1536, 1536)),
        ({"model_type": "mistral", "sliding_window": 512}, (0, 3072)),
        ({"model_type": "qwen2", "sliding_window": 512, "use_sliding_window": False}, (3072, 0)),
    ],
)
def test_a_layout_is_counted_layer_by_layer(changes, expected):
    assert values(read(changes)) == pytest.approx(expected, rel=0.01)


def test_compressed_attention_keeps_a_vector_for_several_tokens_on_every_rank():
    found = read(COMPRESSED)
    assert values(found)[0] == pytest.approx(2 * (584 + 132) / 4 + 2 * 584 / 128, abs=4)
    assert values(found)[1] == 6 * 584 + 2 * 10240 + 2 * 4096
    assert Cache.of(found, 8, 2, 0, 0, 1) == Cache.of(found, 8, 1, 0, 0, 1)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"attn_layer_period": 8}, "attn_layer_period"),
        ({"full_attn_idxs": [2, 5]}, "full_attn_idxs"),
        ({"multi_query": True}, "multi_query"),
        ({"attention_chunk_size": 8192}, "attention_chunk_size"),
        ({"text_config": {"sparse_attention_config": {"top": 4}}}, "sparse_attention_config"),
        ({"next_years_idea": [0, 1, 1, 0, 1, 1]}, "next_years_idea"),
        ({"linear_num_value_heads": 32}, "linear_num_value_heads"),
        ({"layer_types": ["conv", *ONE_FULL[1:]]}, "layer_types: conv"),
        ({"hybrid_override_pattern": "M*Q*M*"}, "hybrid_override_pattern: Q"),
        ({"hybrid_layer_pattern": [0, 1]}, "6 layers, and 2 in hybrid_layer_pattern"),
        ({"model_type": "novel", "sliding_window": 512}, "which layers use it"),
        ({"per_layer_config": {"1": {"skip": True}}}, "per_layer_config: skip"),
        ({"block_configs": [{"attention": {"n_heads_in_group": 8, "window_length": 64}}] * 6}, "window_length"),
        ({"num_hidden_layers": 10**9}, "more than 10000 layers"),
    ],
)
def test_a_layout_that_is_not_understood_is_named_and_not_guessed(changes, named):
    with pytest.raises(geometry.UnknownLayout, match=named):
        read(changes)


def encoded(value):
    """A GGUF value's type and bytes."""
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value)) + value.encode()
    if isinstance(value, list):
        items = [encoded(each) for each in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(content for _, content in items)
    return (7, struct.pack("<?", value)) if isinstance(value, bool) else (4, struct.pack("<I", value))


def gguf(family, own):
    own = {"block_count": 6, "context_length": 32768, "embedding_length": 1024, "attention.head_count": 16} | own
    pairs = {"general.architecture": family} | {f"{family}.{key}": value for key, value in own.items()}
    entries = [
        encoded(key)[1] + struct.pack("<I", encoded(value)[0]) + encoded(value)[1] for key, value in pairs.items()
    ]
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(pairs)) + b"".join(entries)


def test_gemma_4_is_the_same_from_its_gguf_as_from_its_config():
    own = {"head_count_kv": [4] * 5 + [1], "key_length": 256, "value_length": 256, "key_length_swa": 64}
    own |= {"value_length_swa": 64, "sliding_window": 512, "sliding_window_pattern": [True] * 5 + [False]}
    found = geometry.read(gguf("gemma4", {f"attention.{key}": value for key, value in own.items()}), is_gguf=True)
    config = {"layer_types": ONE_FULL, "sliding_window": 512, "global_head_dim": 256, "num_global_key_value_heads": 1}
    assert found == read(config)


def test_a_hybrid_gguf_counts_only_its_layers_with_attention():
    own = {"attention.head_count_kv": [0, 0, 2] * 2, "full_attention_interval": 3, "ssm.state_size": 16}
    own |= {"ssm.inner_size": 64, "ssm.group_count": 2, "ssm.conv_kernel": 4}
    found = geometry.read(gguf("qwen35", own), is_gguf=True)
    assert (values(found), found.state_bytes) == ((2 * 2 * 128, 0), 4 * (64 * 16 * 4 + 3 * 128 * 2))


@pytest.mark.parametrize(
    ("head", "named"),
    [
        (gguf("novel", {"attention.indexer.top_k": 512}), "attention.indexer.top_k"),
        (gguf("novel", {"attention.sliding_window": 512}), "which layers use it"),
        (gguf("llama", {"attention.head_count_kv": 2})[:-2], "goes on beyond"),
    ],
    ids=["key", "window", "cut"],
)
def test_a_gguf_that_is_not_understood_is_not_guessed(head, named):
    with pytest.raises(geometry.UnknownLayout, match=named):
        geometry.read(head, is_gguf=True)


KEYS = [*BASE, *COMPRESSED, "block_configs", "per_layer_config", "layer_types", "hybrid_layer_pattern", "text_config"]
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(ONE_FULL),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["0", "attention"]), inner),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(KEYS), JSON, max_size=2))
def test_no_config_ends_in_a_traceback(changes):
    with contextlib.suppress(geometry.UnknownLayout):
        found = read(changes)
        assert found is None or found.context > 0


def test_fit_says_unknown_and_names_the_key(tmp_path, serve, monkeypatch, capsys):
    (folder := tmp_path / "org/any").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(BASE | {"attn_layer_period": 8}))
    (folder / "model.safetensors").write_text("x")
    hub.write_listing(folder)
    monkeypatch.setenv("HF_ENDPOINT", serve(hub.Hub(("127.0.0.1", 0), tmp_path, tmp_path)))
    monkeypatch.chdir(tmp_path)
    assert main(["fit", "org/any", "--hardware", "dgx-spark"]) == 0
    printed = capsys.readouterr().out
    assert "fit    unknown" in printed
    assert "longest context: unknown" in printed
    assert "its config.json has attn_layer_period" in printed
