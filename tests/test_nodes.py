"""Models on several hosts, and the engines and files beyond one vLLM or llama.cpp checkpoint."""

import json
from pathlib import Path

import pytest
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.release import all_weights, group_of
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.serving import link
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.access import network
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import release
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.lockfile import ModelPin
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import link as role
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import waves, work

from tests.support import PLAIN, ROOT, argv, facts, pinned, plan, rendered

PAIRED = {**PLAIN, "nodes": 2}


def fleet(names="ab", entry=PAIRED, **own):
    findings = Findings()
    given = {name: {"hardware": "dgx-spark", "models": {"m": entry}, **own.get(name, {})} for name in names}
    return plan_fleet(given, ROOT / "tests", pinned(), findings), findings


def releases(entry=PAIRED):
    made = fleet(entry=entry)[0]
    return [release.render(host, host.models["m"], "arm64", "dgx-spark", made.lock) for host in made.hosts.values()]


def test_hosts_pair_up_in_order_and_only_leaders_are_routed():
    made, findings = fleet("abcd")
    assert findings.items == []
    assert [host.models["m"].members.hosts for host in made.hosts.values()] == [["a", "b"]] * 2 + [["c", "d"]] * 2
    assert [name for name, each in network.describe(made).items() if each["names"]] == ["a", "c"]
    assert fleet(entry={**PLAIN, "nodes": ["b", "a"]})[0].hosts["a"].models["m"].is_worker


def test_ranks_differ_in_rank_alone_and_change_together():
    leader, worker = releases()
    assert " ".join(leader["argv"]).endswith(
        "--master-addr 192.168.100.10 --master-port 29501 --nnodes 2 --node-rank 0 --tensor-parallel-size 2"
    )
    assert set(worker["argv"]) - set(leader["argv"]) == {"--headless", "1"}
    assert worker["env"]["VLLM_HOST_IP"] == "192.168.100.11"
    assert group_of(leader) == group_of(worker) != group_of(releases({**PAIRED, "args": {"seed": 1}})[0])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"names": "abc"}, "c: m: sparkfleet_models.m.nodes is 2, and 3 of the hosts"),
        ({"entry": {**PLAIN, "nodes": ["a", "z"]}}, "names a, z, but the hosts with this entry are a, b"),
        ({"b": {"overrides": {"m": {"args": {"seed": 1}}}}}, "they need the same image, model, args and env"),
        ({"entry": {**PAIRED, "engine": "llamacpp"}}, "needs the engine vllm"),
        ({"entry": {**PAIRED, "args": {"tp": 3}}}, "3 ranks do not divide among 2 nodes"),
        ({"b": {"link": {"addresses": "10.0.0.2/24"}}}, "its own address in one subnet"),
        ({"b": {"link": {"mtu": 1500}}}, "mtu must be the same"),
        ({"b": {"link": {"addresses": "10.0.0.300/24"}}}, "must be an IPv4 address with its prefix"),
    ],
)
def test_a_set_that_cannot_work_is_refused(given, message):
    assert message in fleet(**given)[1].text()


def test_a_pair_switches_as_one_and_its_replica_after_it():
    def pair(leader, worker):
        serving = {"healthy": {"m"}, "stops": {"m"}, "wants": {"m"}}
        return [
            waves.Member(worker, "k", True, partners={leader}),
            waves.Member(leader, "k", True, **serving, partners={worker}, batch_size="100%"),
        ]

    order = waves.schedule([*pair("a", "b"), *pair("c", "d")])
    assert (order.waves, order.canaries) == ([["a", "b"], ["c", "d"]], ["a"])


def port(*addresses, rdma=None, has_cable=True, default_route=False):
    return {
        "addresses": list(addresses),
        "added": "",
        "mtu": 1500,
        "rdma": [rdma] if rdma else [],
        "has_cable": has_cable,
        "default_route": default_route,
    }


SPARK = {
    "enP7s7": port("10.1.1.5/24", default_route=True),
    "enP2p1s0f0np0": port(rdma="roceP2p1s0f0", has_cable=False),
    "enp1s0f0np0": port(rdma="rocep1s0f0", has_cable=False),
    "enP2p1s0f1np1": port(rdma="roceP2p1s0f1"),
    "enp1s0f1np1": port(rdma="rocep1s0f1"),
}


def decide(interfaces, **settings):
    made, findings = fleet(b=settings)[0], Findings()
    found = facts(interfaces=interfaces, packages={"iptables": "1"})
    steps = role.decide(work.situation(made.hosts["b"], found, ROOT, findings, network.describe(made)))
    return json.loads(steps["files"][1]["content"]), findings.text()


def test_both_halves_of_the_cabled_port_get_an_address_and_nccl_is_told_of_both(monkeypatch, tmp_path):
    config, text = decide(SPARK)
    assert (config["addresses"], text) == (
        {"enp1s0f1np1": "192.168.100.11/24", "enP2p1s0f1np1": "192.168.101.11/24"},
        "",
    )
    monkeypatch.setattr(link, "CONFIG", tmp_path / "link.json")
    monkeypatch.setattr(link, "interfaces", lambda: SPARK)
    link.CONFIG.write_text(json.dumps(config))
    env, options = link.engine_settings()
    assert (env["NCCL_SOCKET_IFNAME"], env["NCCL_IB_HCA"]) == ("enp1s0f1np1", "rocep1s0f1,roceP2p1s0f1")
    assert "/dev/infiniband" in options


@pytest.mark.parametrize(
    ("interfaces", "settings", "message"),
    [
        ({"enP7s7": SPARK["enP7s7"]}, {}, "no interface with RDMA has a cable"),
        (SPARK, {"link": {"interfaces": "enP7s7"}}, "enP7s7 is how this host is reached"),
        (
            SPARK | {"enp1s0f1np1": port("10.2.0.1/24", rdma="r")},
            {"address": "10.2.0.1"},
            "is how this host is reached",
        ),
        (SPARK | {"enP7s7": port("192.168.100.5/24", default_route=True)}, {}, "is in use on enP7s7"),
        (SPARK, {"link": {"interfaces": "eth9"}}, "has eth9, and the host has enP7s7"),
    ],
)
def test_the_management_interface_is_never_touched(interfaces, settings, message):
    assert message in decide(interfaces, **settings)[1]


def test_the_link_stays_while_a_shared_model_runs_or_could_come_back():
    made, (old, _) = fleet(entry=PLAIN)[0], releases()

    def steps(**changes):
        found = facts(files=facts()["files"] | dict.fromkeys(role.FILES, "a hash"), **changes)
        return role.decide(work.situation(made.hosts["a"], found, ROOT, Findings(), network.describe(made)))

    assert (steps(servers={"m": {"release": old}}), steps(previous=[old])) == (None, None)
    assert steps()["remove"] == role.FILES


def with_files(name, *paths):
    lock = pinned()
    files = [{"path": path, "size": 1, "hash": f"{number}" * 64} for number, path in enumerate(paths)]
    lock.models[f"{name}@main"] = ModelPin(commit="f" * 40, files=files)
    return lock


def render(entry, lock):
    host, findings = plan(entry, lock=lock)
    assert not findings.failed, findings.text()
    return release.render(host, host.models["m"], "arm64", "dgx-spark", lock)


def test_a_draft_model_on_the_hub_is_pinned_and_mounted():
    entry = {**PLAIN, "args": {"speculative-config": {"method": "dflash", "model": "org/draft"}}}
    assert work.unpinned(plan(entry)[0], pinned()) == ["org/draft@main"]
    mounts = [each["mount"] for each in all_weights(render(entry, with_files("org/draft", "model.safetensors")))]
    assert mounts == ["/hub/models--org--model", "/hub/models--org--draft"]
    assert "companions" not in rendered({**entry, "env": {"HF_HUB_OFFLINE": "0"}})


def test_a_split_gguf_comes_whole_with_the_projector_that_was_asked_for():
    parts = [f"Q8_0/m-Q8_0-0000{number}-of-00002.gguf" for number in (1, 2)]
    lock = with_files("org/m-GGUF", *parts, "m-Q4_K_M.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf")
    made = render({"model": "org/m-GGUF:Q8_0", "args": {"mmproj": True}}, lock)
    assert [[file["path"] for file in each["files"]] for each in all_weights(made)] == [
        parts,
        ["mmproj-F16.gguf"],
    ]
    assert made["argv"][-2:] == ["--mmproj", "/projector/org/m-GGUF/mmproj-F16.gguf"]
    assert Path(made["argv"][2]).name.endswith("00001-of-00002.gguf")


@pytest.mark.parametrize(
    ("model", "key"),
    [
        ("qwen3.6:35b", "ollama:library/qwen3.6:35b"),
        ("me/mine", "ollama:me/mine:latest"),
        ("hf.co/org/m:Q8_0", "org/m@main"),
    ],
)
def test_ollama_takes_names_from_its_library_and_from_the_hub(model, key):
    assert plan({"engine": "Ollama", "model": model})[0].models["m"].pin_key == key


def test_atlas_listens_on_loopback_with_its_key_in_a_file():
    assert " ".join(argv({**PLAIN, "engine": "atlas"})) == (
        "spark serve --model-from-path /models/org/model --model-name m --bind 127.0.0.1 --port 8000 "
        "--require-auth --auth-tokens-file /etc/sparkfleet/api-key --gpu-memory-utilization 0.8"
    )


def test_an_external_server_needs_no_docker_and_no_download():
    made, findings = fleet("a", {"engine": "external", "port": 1234})
    own = work.deploy(made.hosts["a"], facts(docker={"installed": False, "version": ""}), made, "all", findings)
    assert (list(own["steps"]), own["jobs"], own["changes"], findings.items) == (["agent"], {}, {"m": "new"}, [])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"engine": "ollama", "model": "a", "args": {"c": 1}}, "Ollama takes no flags"),
        ({"engine": "ollama", "model": "a", "env": {"OLLAMA_HOST": "0.0.0.0"}}, "env.OLLAMA_HOST is set by sparkfleet"),
        ({"engine": "ollama", "model": "a", "thinking": False}, "thinking cannot be passed"),
        ({**PLAIN, "engine": "atlas", "args": {"bind": "0.0.0.0"}}, "always listen on loopback"),
        ({**PLAIN, "mounts": ["~/x"]}, "must be /PATH"),
    ],
)
def test_what_an_engine_cannot_take_is_refused(entry, message):
    assert message in plan(entry)[1].text()
