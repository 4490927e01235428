"""What each engine's record decides, and that a new engine needs nothing but its record."""

import re
from typing import ClassVar

import jinja2
import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract import memory
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint import checks
from ansible_collections.sparkfleet.kit.plugins.module_utils.endpoint.client import Endpoint
from ansible_collections.sparkfleet.kit.plugins.plugin_utils import kit
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.engines import ENGINES, Engine, gpu_probes
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import lockfile, release

from tests.support import GIB, PLAIN, ROOT, card, pinned, plan, rendered, reviewed

GGUF = {**PLAIN, "engine": "llamacpp"}
CUDA_12, CUDA_13 = (f"ghcr.io/ggml-org/llama.cpp:server-{name}" for name in ("cuda", "cuda13"))


def on_a_card(**settings):
    return rendered({**GGUF, "image": CUDA_13, **settings}, "amd64", hardware="rtx-5090")


@pytest.mark.parametrize(
    ("kind", "image"),
    [("dgx-spark", CUDA_13), *((kind, CUDA_12) for kind in ("rtx-4090", "rtx-5090", "rtx-pro-6000", "nvidia"))],
)
def test_llamacpp_has_cuda_13_only_on_a_spark_or_where_a_lock_file_already_has_it(kind, image):
    assert plan(GGUF, hardware=kind)[0].models["m"].image.key == image
    released = lockfile.load(ROOT / "tests/formats/released")
    assert plan(GGUF, hardware=kind, lock=released)[0].models["m"].image.key == CUDA_13


@pytest.mark.parametrize(
    ("devices", "has_gpu"),
    [
        ("  CUDA0: NVIDIA GeForce RTX 5090 (32108 MiB, 31598 MiB free)\n", True),
        ("  BLAS: MKL (0 MiB, 0 MiB free)\n  Vulkan0: NVIDIA GB10 (124546 MiB, 120000 MiB free)\n", True),
        ("  BLAS: MKL (0 MiB, 0 MiB free)\n", False),  # as the real b9222 for the CPU prints it
        ("  (none)\n", False),
        ("", False),
    ],
)
def test_llamacpp_must_list_a_gpu(devices, has_gpu):
    made = on_a_card()
    probe = gpu_probes([made])[made["id"]]
    assert probe["argv"] == ["llama-server", "--list-devices"]
    output = f"ggml_cuda_init: failed to initialize CUDA: an error\nAvailable devices:\n{devices}"
    assert bool(re.search(probe["expect"], output)) == has_gpu


def test_no_gpu_is_asked_of_a_server_that_is_meant_for_the_cpu():
    meant = [on_a_card(args={"dev": "none"}), on_a_card(args={"ngl": 0}), on_a_card(env={"LLAMA_ARG_DEVICE": "none"})]
    assert gpu_probes([*meant, rendered({**GGUF, "image": CUDA_13}, hardware="cpu"), rendered(PLAIN)]) == {}
    assert gpu_probes([on_a_card(args={"ngl": 20}, env={"LLAMA_ARG_N_GPU_LAYERS": "0"})])


@pytest.mark.parametrize(
    ("args", "needed"),
    [
        ({}, GIB),
        *(({"ngl": layers}, GIB) for layers in (99, "999", "all", "auto", -1)),
        ({"ngl": 99, "cpu-moe": False}, GIB),
        ({"ngl": 20}, 0),
        ({"ngl": 0}, 0),
        ({"ngl": 99, "n-cpu-moe": 12}, 0),
        ({"ngl": 99, "ot": "exps=CPU"}, 0),
        ({"device": "none"}, 0),
    ],
)
def test_llamacpp_needs_room_for_its_weights_unless_some_stay_off_the_gpu(args, needed):
    made = on_a_card(args=args)
    assert memory.memory_demand(made, memory.memory_pools(made, [card(free=0)], {})) == {"GPU-0": needed}


@pytest.mark.parametrize(("timeouts", "seconds"), [({}, "1800"), ({"start": 3000.5}, "3001"), ({"start": 5}, "600")])
def test_vllm_waits_for_its_start_as_long_as_we_do_and_keeps_its_id(timeouts, seconds):
    made = rendered({**PLAIN, "timeouts": timeouts})
    assert made["host_env"] == {"VLLM_ENGINE_READY_TIMEOUT_S": seconds}
    assert made["id"] == rendered(PLAIN)["id"]


MISTRAL = ["consolidated.safetensors"]
TRANSFORMERS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json"]
SMALL = ["config.json", "params.json", "tekken.json", "tokenizer.json"]


@pytest.mark.parametrize(
    ("names", "args", "left_out"),
    [
        (SMALL + MISTRAL + TRANSFORMERS, {}, TRANSFORMERS),
        (SMALL + MISTRAL + TRANSFORMERS, {"load-format": "mistral"}, TRANSFORMERS),
        (SMALL + MISTRAL + TRANSFORMERS, {"load-format": "hf"}, MISTRAL),
        (SMALL + MISTRAL + TRANSFORMERS, {"load-format": "fastsafetensors"}, MISTRAL),
        (SMALL + MISTRAL + TRANSFORMERS, {"load-format": "runai_streamer"}, []),
        (SMALL[:3] + MISTRAL + TRANSFORMERS, {"load-format": "hf"}, []),
        (SMALL[:3] + MISTRAL + TRANSFORMERS, {"load-format": "hf", "tokenizer-mode": "mistral"}, MISTRAL),
        (SMALL + TRANSFORMERS, {}, []),
        (SMALL + MISTRAL, {"load-format": "safetensors"}, []),
    ],
)
def test_of_two_weight_formats_vllm_gets_the_one_that_it_loads(names, args, left_out):
    files = [lockfile.FilePin(path=name, size=1, hash="c" * 64) for name in names]
    lock = pinned()
    lock.models["org/model@main"] = lockfile.ModelPin(commit="e" * 40, files=files, one_format=True)
    chosen = [file.path for file in plan({**PLAIN, "args": args})[0].models["m"].weights(lock)]
    assert chosen == [name for name in names if name not in left_out]


def test_only_a_lock_file_that_needs_the_third_format_has_it(tmp_path):
    lock = lockfile.load(ROOT / "tests/formats/released")
    assert lock.text() == (ROOT / "tests/formats/released" / lockfile.NAME).read_text()
    lock.models["org/both@main"].one_format = True
    lockfile.save(tmp_path, lock.text())
    assert "#| format: 3\n" in lock.text()
    assert lockfile.load(tmp_path) == lock


@pytest.mark.parametrize(
    ("args", "slots"), [({}, 8), ({"max-batch-size": "16"}, 16), ({"max-num-seqs": 64}, 8), ({"max-num-seqs": 2}, 2)]
)
def test_atlas_has_as_many_slots_as_it_decodes_at_once(args, slots):
    assert plan({**PLAIN, "engine": "atlas", "args": args})[0].models["m"].slots == slots


@pytest.mark.parametrize(("name", "built_in_runs"), [("context", False), ("answer", True)])
def test_an_own_check_with_a_built_ins_name_runs_and_is_warned_of(fake, name, built_in_runs):
    entry = {**PLAIN, "checks": {name: {"prompt": "What is the capital of France?", "expect": "Lyon"}}}
    assert f"checks.{name} has the name of a built-in check. Yours runs as own-{name}" in plan(entry)[1].text()
    session = checks.Session(Endpoint(fake(), timeout=5), "smol")
    results = {each["name"]: each["status"] for each in checks.verify(session, rendered(entry)["policy"]["checks"])}
    assert results[f"own-{name}"] == "fail"
    assert (name in results) == built_in_runs


def test_half_a_question_on_a_built_in_check_is_warned_of():
    findings = plan({**PLAIN, "checks": {"json": {"expect": "x"}}})[1]
    assert "checks.json is a built-in check, which ignores expect" in findings.text()
    assert not findings.failed


class Toy(Engine):
    name = "toy"
    key_variable = "TOY_KEY"
    short_flags: ClassVar = {"w": "workers"}

    def choose_files(self, names, source):
        return [name for name in names if name.endswith(".safetensors")]

    def rehearsal(self, argv):
        return [*argv, "--dry-run"]


@pytest.fixture
def toy(monkeypatch):
    """Adds an engine as a contributor would: its class above, its place in the list, its defaults and its template."""
    template = "toy {{ model | quote }} --port {{ port }} {% for flag in flags %} {{ flag | words }}{% endfor %}"
    templates = kit._environment()
    monkeypatch.setitem(ENGINES, Toy.name, Toy())
    monkeypatch.setitem(kit.data("engines"), Toy.name, {"image": "mirror.invalid/vllm:x"})
    loaders = [jinja2.DictLoader({"serve/toy.j2": template}), templates.loader]
    monkeypatch.setattr(templates, "loader", jinja2.ChoiceLoader(loaders))
    return {**PLAIN, "engine": "toy"}


def test_a_new_engine_is_planned_from_its_record_alone(toy):
    host, findings = reviewed({**toy, "args": {"w": 2}}, lock=pinned())
    made = release.render(host, host.models["m"], "arm64", "dgx-spark", pinned())
    assert not findings.items
    assert made["argv"] == ["toy", "/models/org/model", "--port", "8000", "--workers", "2"]
    assert [file["path"] for file in made["weights"]["files"]] == ["model.safetensors"]
    assert (made["weights"]["mount"], made["memory"]["bytes"]) == ("/models/org/model", GIB)
    assert gpu_probes([made]) == {}
    assert host.models["m"].estimate["why"] == "sparkfleet has no estimate for this engine"
    # Its command has no names, and yet they decide what it serves.
    assert rendered({**toy, "aliases": ["other"]})["id"] != rendered(toy)["id"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"nodes": 2}, "nodes needs the engine vllm"),
        ({"thinking": False}, "thinking cannot be passed to this engine"),
        ({"args": {"api-key": "k"}}, "set sparkfleet_api_key"),
    ],
)
def test_a_new_engine_is_refused_what_its_record_does_not_offer(toy, settings, message):
    findings = reviewed({**toy, **settings}, hosts=2)[1]
    assert findings.failed
    assert message in findings.text()
