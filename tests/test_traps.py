"""What the traps know of versions and model families, and the estimate of the memory floor."""

import json

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main

from tests.support import PLAIN, QWEN, reviewed

NVFP4 = "nvidia/Qwen3.6-35B-A3B-NVFP4"
GGUF = {"model": "org/m-GGUF"}
MTP = {"moe-backend": "marlin", "speculative-config": {"method": "mtp", "num_speculative_tokens": 3}}


def on(version, model="org/model", **args):
    flags = {name.replace("_", "-"): value for name, value in args.items()}
    return {"model": model, "image": f"vllm/vllm-openai:{version}", "args": flags}


def said(entry):
    return [each.message for each in reviewed(entry)[1].items]


@pytest.mark.parametrize(
    ("entry", "trap", "advice"),
    [
        (on("v0.22.0", NVFP4), "old-engine", "needs 0.24.0"),
        (on("v0.22.0-aarch64@sha256:" + "a" * 64, f"hf.co/{NVFP4.lower()}"), "old-engine", "needs 0.24.0"),
        ({"model": NVFP4, "image": "mirror.invalid:5000/hub/vllm/vllm-openai:v0.22.0"}, "old-engine", "needs 0.24.0"),
        (on("v0.16.0", "/models/someone-qwen3.6-27b-awq"), "old-engine", "needs 0.17.0"),
        ({"model": "org/Gemma-4-31B-AWQ", "image": "nvcr.io/nvidia/vllm:25.12-py3"}, "old-engine", "needs 0.19.1"),
        (
            {"model": "unsloth/Qwen3.6-35B-A3B-GGUF:Q6_K", "image": "ghcr.io/ggml-org/llama.cpp:server-cuda-b8000"},
            "old-engine",
            "needs b9222",
        ),
        (on("v0.10.0", enable_reasoning=True), "removed-flag", "0.10 removed"),
        (on("v0.13.0", task="embed"), "removed-flag", "args.runner"),
        (on("v0.18.0", swap_space=4), "removed-flag", "0.18 removed"),
        (on("nightly", task="embed"), "removed-flag", "a new one is assumed"),
        (on("v0.32.0", NVFP4, **MTP), "mtp-marlin", "moe_backend to triton"),
        (
            on("v0.27.1", moe_backend="marlin", speculative_config='{"method": "qwen3_next_mtp"}'),
            "mtp-marlin",
            "moe_backend to triton",
        ),
        (GGUF | {"args": {"ctv": "q4_0", "fa": "off"}}, "v-cache", "flash attention"),
        (GGUF | {"args": {"cache-type-v": "q8_0", "no-flash-attn": True}}, "v-cache", "flash attention"),
        (on("nightly-" + "0a" * 20), "nightly-commit", "deleted"),
        (on("cu129-nightly-" + "0a" * 20), "nightly-commit", "deleted"),
        (on("nightly", "zai-org/GLM-4.7-Flash", tool_call_parser="hermes"), "tool-parser", "to glm47"),
        (on("v0.23.0", "org/GLM-5.1-AWQ", tool_call_parser="glm45"), "tool-parser", "to glm47"),
        (on("nightly", "zai-org/GLM-4.6", tool_call_parser="hermes"), "tool-parser", "to glm45"),
        (on("nightly", "Qwen/Qwen3.8-27B", tool_call_parser="qwen3_json"), "tool-parser", "to qwen3_coder"),
    ],
)
def test_a_trap_is_found_without_a_recipe(entry, trap, advice):
    (message,) = said(entry)
    assert f"allow: [{trap}]" in message
    assert advice in message
    assert said(entry | {"allow": trap}) == []


@pytest.mark.parametrize(
    "entry",
    [
        on("v0.24.0", NVFP4),
        # The recipe for these files asks for b10884, but only for a flag of its own.
        {"model": "unsloth/Qwen3.6-35B-A3B-GGUF:Q8_0", "image": "ghcr.io/ggml-org/llama.cpp:server-cuda-b10236"},
        on("v0.9.2", enable_reasoning=True),
        on("v0.12.0", task="embed"),
        on("v0.17.1", swap_space=4),
        on("v0.33.0", NVFP4, **MTP),
        on("nightly", NVFP4, **MTP),
        QWEN | {"image": "vllm/vllm-openai:v0.27.1"},
        on("v0.27.1", "nvidia/Qwen3.6-27B-NVFP4", **MTP),
        on("v0.27.1", "Qwen/Qwen3.6-35B-A3B-FP8", **MTP),
        GGUF | {"args": {"ctk": "q8_0", "ctv": "f16", "fa": False}},
        GGUF | {"args": {"ctv": "q8_0", "fa": "auto"}},
        on("nightly-aarch64"),
        on("v0.24.0", "zai-org/GLM-4.7", tool_call_parser="glm45"),
        on("nightly", "org/Qwen3-14B-GLM-4.7-Distill", tool_call_parser="hermes"),
        on("nightly", "Qwen/Qwen3-8B", tool_call_parser="mine", tool_parser_plugin="/p.py"),
    ],
)
def test_what_a_trap_does_not_concern_gets_no_warning(entry):
    assert said(entry) == []


def verdict(share, **variables):
    host, findings = reviewed(QWEN | {"args": {"gpu-memory-utilization": share}}, **variables)
    return host.models["m"].estimate["verdict"], findings.text()


def test_the_estimate_keeps_the_hosts_own_memory_floor_free():
    refused, text = verdict(0.93)
    assert (refused, verdict(0.93, memory_floor_gib=1)[0]) == ("no", "tight")
    assert "4 GiB of sparkfleet_memory_floor_gib" in text
    refused, text = verdict(0.8, memory_floor_gib=30)
    assert (verdict(0.8)[0], refused) == ("fits", "no")
    assert "lower args.gpu-memory-utilization to 0.63" in text
    assert verdict(0.63, memory_floor_gib=30) == ("fits", "")


def test_a_high_share_has_one_warning_unless_the_floor_asks_for_less_than_the_trap():
    entry = PLAIN | {"args": {"gpu-memory-utilization": 0.82}}
    assert len(reviewed(entry, memory_floor_gib=9)[1].items) == 1
    assert len(reviewed(entry, memory_floor_gib=14)[1].items) == 2


def test_no_advice_lowers_the_context_to_what_it_is():
    host, _ = reviewed(QWEN | {"args": {"gpu-memory-utilization": 0.3, "max-model-len": 65536}})
    assert host.models["m"].estimate["fix"] == "raise args.gpu-memory-utilization to 0.31"


def test_fit_says_that_it_goes_on_without_a_damaged_lock_file(tmp_path, monkeypatch, capsys):
    (tmp_path / "sparkfleet.lock").write_text("<<<<<<< HEAD\n")
    monkeypatch.chdir(tmp_path)
    assert main(["fit", "qwen3-32b", "--hardware", "dgx-spark", "--offline", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["fit"]["dgx-spark"]["verdict"] == "fits"
    assert "stray line 1" in printed.err
