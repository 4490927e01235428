import json
import struct

import jsonschema
import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.probing import memory
from ansible_collections.sparkfleet.kit.plugins.plugin_utils import kit
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.catalog import recipe_schema
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.fit import estimate
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.fit.review import Seen
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import catalog, geometry, hardware
from hypothesis import given
from hypothesis import strategies as st

from lab import start_logs
from lab.standins import hub
from tests.support import GIB, PLAIN, QWEN, reviewed

CLAIMS = [(name, kind) for name, recipe in catalog.bundled().items() for kind in recipe["variants"]]
FP8 = {"model": "Qwen/Qwen3.6-35B-A3B-FP8"}
HYBRID = {"num_hidden_layers": 40, "full_attention_interval": 4, "num_attention_heads": 16, "num_key_value_heads": 2}
HYBRID |= {"head_dim": 256, "hidden_size": 2048, "max_position_embeddings": 262144, "vocab_size": 248320}
HYBRID |= {"linear_num_value_heads": 32, "linear_num_key_heads": 16, "linear_conv_kernel_dim": 4}
HYBRID |= {"linear_key_head_dim": 128, "linear_value_head_dim": 128, "shared_expert_intermediate_size": 512}
HYBRID |= {"num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512}


def fit(entry, **variables):
    host, findings = reviewed(entry, **variables)
    return host.models["m"].estimate, findings


@pytest.mark.parametrize("log", start_logs.LOGS, ids=lambda log: log.name)
def test_the_range_holds_what_users_logged(log):
    found = log.estimate()
    low, _, high = found.kv
    assert low <= log.kv_gib <= high
    assert high - low <= (10 if log.gpu.unified else 4)
    assert found.verdict != ("no" if log.started else "fits")


@pytest.mark.parametrize(("at", "tokens"), [(0, 6_312_658), (6, 567_978)])
def test_the_cost_of_a_token_is_near_the_logged_one(at, tokens):
    log = start_logs.LOGS[at]
    found = log.estimate()
    assert found.full_requests * log.args["max-model-len"] / found.kv[1] == pytest.approx(tokens / log.kv_gib, rel=0.03)


def test_every_recipe_fits_each_gpu_that_it_claims_with_no_known_trap():
    found = {}
    for name, kind in CLAIMS:
        estimated, findings = fit({"recipe": name}, hardware=kind, hosts=catalog.bundled()[name].get("nodes", 1))
        if findings.items or estimated["verdict"] != ("fits" if hardware.record(kind)["gib"] else "unknown"):
            found[name] = (estimated["verdict"], len(findings.items))
    # There is no formula for these caches, and GLM's weights leave little of two Sparks.
    without_formula = ("deepseek-v4-flash", "deepseek-v4.1-flash", "qwen3.8-flash-next", "qwen3-asr-1.7b")
    assert found == dict.fromkeys(without_formula, ("unknown", 0)) | {"glm-5.3-flash": ("tight", 1)}


def test_every_recipe_passes_the_json_schema_and_has_its_facts():
    validator = jsonschema.Draft202012Validator(json.loads(recipe_schema()))
    for name, recipe in catalog.bundled().items():
        assert [error.message for error in validator.iter_errors(recipe)] == [], name
        assert {"source", "description", "size", "variants"} <= set(recipe), name
    assert not validator.is_valid({"modle": "x"})


@pytest.mark.parametrize(
    ("entry", "kind", "fix"),
    [
        (FP8, "rtx-5090", "choose a smaller model"),
        ({"recipe": "qwen3.6-35b-a3b-fp8"}, "rtx-4090", "34.9 GiB of weights and a KV cache. Choose another, such as"),
        ({**QWEN, "args": {"gpu-memory-utilization": 0.15}}, "dgx-spark", "raise args.gpu-memory-utilization to 0.33"),
        ({**QWEN, "args": {"gpu-memory-utilization": 0.95}}, "dgx-spark", "lower args.gpu-memory-utilization to 0.8"),
        ({"model": "Qwen/Qwen3-32B-AWQ"}, "rtx-4090", "lower args.max-model-len to"),
        ({"model": "unsloth/Qwen3.6-35B-A3B-GGUF:Q8_0", "args": {"ngl": 99}}, "rtx-4090", "smaller quantization"),
        ({"engine": "ollama", "model": "qwen3.6:35b", "env": {"OLLAMA_CONTEXT_LENGTH": 262144}}, "rtx-4090", "smaller"),
    ],
)
def test_what_cannot_fit_is_an_error_with_its_fix_unless_overruled(entry, kind, fix):
    found, findings = fit(entry, hardware=kind)
    assert (found["verdict"], findings.failed) == ("no", True)
    assert fix in findings.text()
    assert not fit({**entry, "allow": "fit"}, hardware=kind)[1].failed
    assert len([each for each in findings.items if each.level == "error"]) == 1


def test_a_high_share_on_a_spark_gets_one_warning():
    found, findings = fit({**QWEN, "args": {"gpu-memory-utilization": 0.9}})
    assert (found["verdict"], [each.level for each in findings.items]) == ("tight", ["warning"])


def test_what_already_runs_is_not_refused():
    assert not fit(FP8, hardware="rtx-5090", seen=Seen(running=["m"]))[1].failed


@given(st.floats(0.05, 0.8), st.sampled_from([8192, 65536, 262144]), st.sampled_from(["dgx-spark", "rtx-5090"]))
def test_following_the_first_advice_makes_it_fit(share, length, kind):
    args = {"gpu-memory-utilization": share, "max-model-len": length}
    if (fix := fit({**QWEN, "args": args}, hardware=kind)[0]["fix"]).startswith("raise"):
        _, flag, _, value = fix.split(",")[0].split()
        assert fit({**QWEN, "args": args | {flag[5:]: float(value)}}, hardware=kind)[0]["verdict"] == "fits"


@pytest.mark.parametrize(
    ("entry", "variables"),
    [
        (PLAIN, {}),
        ({**PLAIN, "size": GIB}, {}),
        (QWEN, {"hardware": None}),
        ({**FP8}, {"hardware": "nvidia"}),
        ({"model": "org/big", "size": 40 * GIB, "args": {"quantization": "fp8"}}, {"hardware": "rtx-5090"}),
        ({"model": "unsloth/Qwen3.6-35B-A3B-GGUF:Q8_0", "args": {"n-cpu-moe": 20}}, {"hardware": "rtx-4090"}),
        ({"engine": "external", "port": 1234}, {}),
    ],
)
def test_it_says_unknown_where_it_does_not_know(entry, variables):
    found, findings = fit(entry, **variables)
    assert (found["verdict"], findings.items) == ("unknown", [])


def test_a_model_that_llamacpp_would_spill_is_only_warned_of():
    found, findings = fit({"model": "unsloth/Qwen3.6-35B-A3B-GGUF:Q8_0"}, hardware="rtx-4090")
    assert (found["verdict"], findings.failed) == ("no", False)


def test_a_hosts_own_cards_count():
    two = {**FP8, "args": {"tp": 2, "max-model-len": 8192}}
    assert fit(two, hardware="nvidia", seen=Seen([32 * GIB] * 2))[0]["verdict"] == "fits"
    assert fit(two, hardware="nvidia", seen=Seen([16 * GIB] * 2))[0]["verdict"] == "no"


def test_models_on_one_host_are_summed():
    models = {"m": {"recipe": "gpt-oss-120b"}, "n": {"recipe": "qwen3.6-35b-a3b-q8", "port": 8001}}
    found, findings = fit(None, models=models)
    assert found["verdict"] == "no"
    assert "m and n together take" in findings.text()


def test_the_ceiling_is_the_bandwidth_over_the_active_bytes():
    assert fit({"recipe": "qwen3.6-35b-a3b-q8"})[0]["ceiling_tok_s"] == round(273 / (36.9 * 0.086))


@pytest.mark.parametrize(
    ("entry", "kind", "trap"),
    [
        ({**PLAIN, "args": {"gpu-memory-utilization": 0.9}}, "dgx-spark", "memory-share"),
        ({"model": "google/gemma-4-26B-A4B-it", "args": {"gpu-memory-utilization": 0.7}}, "dgx-spark", "memory-share"),
        ({"recipe": "gemma-4-26b-a4b", "args": {"load-format": "fastsafetensors"}}, "dgx-spark", "fastsafetensors"),
        ({**QWEN, "args": {"tp": 8}}, "dgx-spark", "gpu-count"),
        ({**PLAIN, "args": {"tp": 2}}, "rtx-5090", "gpu-count"),
        ({**PLAIN, "args": {"tp": 4}, "gpus": [0, 1]}, "rtx-5090", "gpu-count"),
        ({"recipe": "qwen3.6-35b-a3b-q4-mtp", "args": {"np": 4}}, "dgx-spark", "mtp-slots"),
        ({"recipe": "qwen3.6-35b-a3b-q4-mtp", "args": {"mmproj": True}}, "dgx-spark", "mtp-projector"),
        ({**QWEN, "image": "vllm/vllm-openai:v0.25.1"}, "dgx-spark", "mtp-prefix-cache"),
        ({"recipe": "qwen3-coder-30b", "args": {"tool-call-parser": "hermes"}}, "dgx-spark", "tool-parser"),
        ({"recipe": "qwen3-32b", "args": {"tool-call-parser": "qwen3_xml"}}, "dgx-spark", "tool-parser"),
        ({**PLAIN, "image": "vllm/vllm-openai:cu130-nightly"}, "dgx-spark", "dead-tag"),
        ({"recipe": "qwen3.6-35b-a3b-tools", "image": "nvcr.io/nvidia/vllm:26.05-py3"}, "dgx-spark", "old-engine"),
        ({**PLAIN, "image": "vllm/vllm-openai:nightly-aarch64"}, "rtx-5090", "architecture"),
        ({**PLAIN, "image": "vllm/vllm-openai:nightly-x86_64"}, "dgx-spark", "architecture"),
        ({**PLAIN, "engine": "atlas"}, "rtx-5090", "architecture"),
        ({**PLAIN, "args": {"swap-space": 4}}, "dgx-spark", "removed-flag"),
        ({"model": "org/m-GGUF", "args": {"no-mmap": True}}, "dgx-spark", "removed-flag"),
        ({"engine": "external", "model": "other", "port": 1234}, "dgx-spark", "external-name"),
    ],
)
def test_a_trap_is_named_with_its_source_and_can_be_overruled(entry, kind, trap):
    assert f"; allow: [{trap}]" in fit(entry, hardware=kind)[1].text()
    assert "overrules" not in fit({**entry, "allow": [trap]}, hardware=kind)[1].text()


@pytest.mark.parametrize(
    "entry",
    [
        {**QWEN, "image": "vllm/vllm-openai:v0.27.1"},
        {**PLAIN, "image": "vllm/vllm-openai:v0.16.0", "args": {"disable-log-requests": True}},
        {"model": "org/m-GGUF", "image": "ghcr.io/ggml-org/llama.cpp:server-cuda-b10236", "args": {"no-mmap": True}},
        {**PLAIN, "args": {"a-flag-from-next-year": 1}},
    ],
)
def test_versions_that_are_not_affected_get_no_warning(entry):
    assert fit(entry)[1].items == []


def test_every_trap_has_a_source_and_a_misspelt_one_is_refused():
    assert all(rule["source"] for rule in kit.data("traps")["rules"])
    assert "Did you mean dead-tag?" in fit({**PLAIN, "allow": "deadtag"})[1].text()


def read_or_none(head, is_gguf):
    try:
        return geometry.read(head, is_gguf)
    except geometry.UnknownLayout:
        return None


def read(config):
    return read_or_none(json.dumps(config).encode(), is_gguf=False)


def test_a_config_gives_the_geometry_of_the_recipe():
    found, stated = read({"text_config": HYBRID}).model_dump(), dict(catalog.bundled()["qwen3.6-35b-a3b"]["geometry"])
    assert found.pop("active_share") == pytest.approx(stated.pop("active_share"), rel=0.2)
    assert stated.items() <= found.items()


def test_windows_latent_attention_and_what_has_no_formula():
    base = {"num_hidden_layers": 30, "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 256}
    base |= {"max_position_embeddings": 4096}
    kinds = (["sliding_attention"] * 5 + ["full_attention"]) * 5
    gemma = read(
        base | {"layer_types": kinds, "sliding_window": 1024, "global_head_dim": 512, "num_global_key_value_heads": 2}
    )
    cache = estimate.Cache.of(gemma, 16, 1, 0, 0, 1)
    assert (cache.per_token, cache.window_per_token * cache.window) == (20 << 10, 200 << 20)
    latent = read(base | {"kv_lora_rank": 512, "qk_rope_head_dim": 64})
    assert estimate.Cache.of(latent, 16, 2, 0, 0, 1).per_token == 30 * 576 * 2
    assert read(base | {"compress_ratios": [4, 128]}) is None


def gguf(**pairs):
    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    entries = [text("general.architecture") + struct.pack("<I", 8) + text("llama")]
    entries += [text(f"llama.{key.replace('__', '.')}") + struct.pack("<II", 4, value) for key, value in pairs.items()]
    tokens = text("tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, 1 << 40) + text("a")
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries) + 1) + b"".join(entries) + tokens


SMOL = gguf(
    block_count=30, context_length=8192, embedding_length=576, attention__head_count=9, attention__head_count_kv=3
)


def test_the_start_of_a_gguf_is_enough():
    # Ollama logs 45 MiB for this model.
    assert estimate.Cache.of(geometry.read(SMOL, is_gguf=True), 16, 1, 0, 0, 1).need(2048) == 45 / 1024


@given(
    st.integers(0, len(SMOL)),
    st.binary(max_size=8),
    st.dictionaries(st.sampled_from(list(HYBRID)), st.none() | st.text(max_size=2) | st.integers()),
)
def test_a_damaged_file_gives_a_geometry_or_none(at, noise, changes):
    for found in (read_or_none(SMOL[:at] + noise + SMOL[at + len(noise) :], True), read(HYBRID | changes)):
        assert found is None or found.context > 0


def test_fit_reads_any_model_on_the_hub_without_its_weights(tmp_path, serve, monkeypatch, capsys):
    (folder := tmp_path / "org/any").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(HYBRID))
    (folder / "model.safetensors").write_text("x")
    hub.write_listing(folder)
    listing = folder / ".listing.json"
    listing.write_text(listing.read_text().replace('"size": 1,', f'"size": {30 * GIB},'))
    monkeypatch.setenv("HF_ENDPOINT", serve(hub.Hub(("127.0.0.1", 0), tmp_path, tmp_path)))
    monkeypatch.chdir(tmp_path)
    assert main(["fit", "org/any", "--set", "max-model-len=32K", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["fit"]
    assert [found[kind]["verdict"] for kind in ("dgx-spark", "rtx-5090")] == ["fits", "no"]
    assert main(["fit", "org/any", "--hardware", "rtx-4090"]) == 1
    assert "DOES NOT FIT" in capsys.readouterr().out
    assert not (tmp_path / "requests.log").exists()


def test_recipes_lists_the_users_own_beside_the_bundled(tmp_path, monkeypatch, capsys):
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/mine.yml").write_text(f"model: org/m\nsize: {40 * GIB}")
    monkeypatch.chdir(tmp_path)
    assert main(["recipes", "--hardware", "RTX-4090", "--json"]) == 0
    found = {name: each["fit"]["rtx-4090"] for name, each in json.loads(capsys.readouterr().out)["recipes"].items()}
    assert (found["mine"]["verdict"], found["qwen3.6-35b-a3b-iq4"]["verdict"], found["gpt-oss-120b"]) == (
        "no",
        "fits",
        None,
    )


def test_the_engines_own_figure_is_read_from_its_log():
    assert (
        memory.logged_cache("(EngineCore pid=9) INFO [gpu_worker.py:760] Available KV cache memory: 73.13 GiB") == 73.13
    )
    assert memory.logged_cache("nothing of the kind") is None
