"""Real Ollama, an external server and the others, on a host whose simulated GPU no engine can use."""

import re
import shlex

import pytest

from lab import engine, engines, recipes, weights
from lab.clients import ask, client
from lab.common import REGISTRY, wait_for

TOLERANT = {"checks": {"on_gpu": "warn"}, "aliases": ["org/Other"]}


def image(name):
    engines.publish(engine.start(), name)
    return f"{REGISTRY}/lab/{name}:nightly"


def test_ollamas_fall_back_to_the_cpu_is_noticed(lab, node):
    if node.answer():
        lab.cli("uninstall", "--yes")
    assert "Ollama runs 100% of the model on the CPU" in lab.site(ok=False)
    assert not node.answer()


def test_ollama_serves_a_model_of_its_library_and_keeps_it_loaded(lab, node):
    if node.answer():
        lab.cli("uninstall", "--yes")
    lab.override(**TOLERANT)
    assert "its KV cache is 45 MiB, within the estimate" in lab.site()
    assert "Paris" in node.answer()
    assert '"context_length":2048' in (loaded := node.sh("curl -s 127.0.0.1:8000/api/ps"))
    assert '"expires_at":"23' in loaded
    through = client(node.address).with_options(default_headers={"Host": "llm.example.org"})
    assert "Paris" in ask(through, model="org/Other").text
    assert lab.status()["exit"] == 0


def test_llamacpps_parser_accepts_every_recipe_and_ollama_knows_its_variables(lab, node):
    node.sh(f"docker pull {(name := image('llamacpp'))}")
    refused = set()
    for argv in recipes.commands("llamacpp").values():
        # The lab's build, b9222, is older than --load-mode.
        while (result := node.infra.run(f"docker run --rm --network none {name} {shlex.join(argv[1:])} --help")).rc:
            at = argv.index(flag := result.stderr.partition("invalid argument: ")[2].strip())
            refused.add(flag)
            del argv[at : at + 2]
    assert refused <= {"--load-mode"}
    lab.override(**TOLERANT)
    lab.site()
    used = {each.partition("=")[0] for each in node.container()["Config"]["Env"] if each.startswith("OLLAMA_")}
    assert len(used) > 5
    assert used <= set(re.findall(r"OLLAMA_\w+", node.sh("docker exec sparkfleet-smol ollama serve --help")))


def test_a_cpu_build_of_llamacpp_is_refused_on_a_gpu_while_the_old_release_serves(lab, node):
    """The fake engine lists a CUDA device, and so passes the same probe."""
    lab.set(models={"smol": {"engine": "llamacpp", "image": image("fake"), "model": weights.FILLER}})
    lab.site()
    before = lab.containers()
    lab.set(models={"smol": {"engine": "llamacpp", "image": image("llamacpp"), "model": weights.SMOL_GGUF}})
    text = " ".join(lab.site(ok=False).split())
    assert "finds no GPU, and would run on the CPU" in text
    assert "--list-devices` said:" in text
    assert "Available devices:" in text
    assert (lab.containers(), "Paris" in node.answer()) == (before, True)


def test_an_external_server_is_verified_and_routed_and_never_restarted(lab, node):
    entry = {"engine": "external", "port": 1234, "env": {"API_KEY": "its-own-key"}, "timeouts": {"start": 2}}
    lab.set(models={"smol": {**lab.entry, **TOLERANT}, "studio": entry})
    assert "no server answered at http://127.0.0.1:1234/v1/models" in lab.site(ok=False)
    node.sh(
        "systemd-run -u studio -E VLLM_API_KEY=its-own-key python3 /opt/lab/fake_engine.py --port 1234 --alias studio"
    )
    process = node.process_of("studio")
    lab.site()
    assert "Paris" in ask(client(node.address), model="studio").text
    lab.set(models={})
    lab.site()
    assert node.process_of("studio") == process
    node.sh("systemctl stop studio")


@pytest.mark.full
def test_ollama_serves_a_gguf_from_the_hub_also_after_a_reboot(lab, node):
    lab.override(model=weights.SMOL_GGUF, checks={"on_gpu": "off"})
    lab.site()
    node.reboot()
    wait_for("an answer", lambda: "Paris" in node.answer())


@pytest.mark.full
def test_llamacpp_loads_a_split_gguf_and_a_draft_model(lab, node):
    weights.publish_split()
    args = {"n-gpu-layers": 0, "ctx-size": 2048, "model-draft": weights.SMOL_GGUF, "spec-type": "draft-simple"}
    lab.set(models={"smol": {"image": image("llamacpp"), "model": weights.SMOL_SPLIT, "args": args}})
    lab.site()
    assert "Paris" in node.answer()
    assert any(word.endswith("-00001-of-00003.gguf") for word in node.container()["Args"])
    assert f"/draft/{weights.SMOL_GGUF}" in node.sh("journalctl -u sparkfleet-server@smol")


@pytest.mark.full
def test_atlas_gets_its_key_by_a_file_and_the_estimate_is_compared(lab, node):
    geometry = {"layers": 4, "kv_heads": 2, "head_dim": 64, "context": 4096}
    entry = {"engine": "atlas", "image": image("fake"), "model": weights.FILLER, "geometry": geometry}
    node.write("/srv/notes/one", "read me")
    lab.set(models={"smol": {**entry, "args": {"fake-kv-gib": "3.50"}, "mounts": ["/srv/notes:/notes"]}})
    assert "its KV cache is 3.5 GiB, OUTSIDE the estimate" in lab.site()
    assert "Paris" in node.answer()
    assert not node.succeeds("curl -sf 127.0.0.1:8000/v1/models")
    assert node.sh("docker exec sparkfleet-smol cat /notes/one") == "read me"


@pytest.mark.full
def test_what_cannot_fit_is_refused_before_any_download(lab, node):
    before = node.sh("ls /var/lib/sparkfleet/blobs; true")
    weights.publish("vllm")
    entry = {"engine": "vllm", "image": image("fake"), "model": weights.SMOL, "args": {"gpu-memory-utilization": 0.01}}
    lab.set(models={"smol": entry})
    assert "raise args.gpu-memory-utilization to 0.0" in lab.site(ok=False)
    assert node.sh("ls /var/lib/sparkfleet/blobs; true") == before
