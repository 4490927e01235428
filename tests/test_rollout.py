import dataclasses
from pathlib import Path

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import FleetPlan
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import rollback, rollout, work
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.state import Run
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.waves import Member, schedule
from hypothesis import given
from hypothesis import strategies as st

from tests.support import GIB, PLAIN, QWEN, card, facts, pinned, plan, rendered


def serving(name, kind="spark", model="m"):
    return Member(name, kind, True, {model}, {model}, {model})


def in_batches(members, batch):
    return [dataclasses.replace(member, batch_size=batch) for member in members]


def empty(name, model="m"):
    return Member(name, "spark", True, wants={model})


@pytest.mark.parametrize(
    ("members", "batch", "waves"),
    [
        ([serving(name) for name in "abcd"], "2", "a bc d"),
        ([serving(name) for name in "abcdefgh"], "50%", "a bcde fgh"),
        ([serving(name) for name in "abc"], "100%", "a bc"),
        ([serving("a"), serving("b"), serving("c", "rtx"), serving("d", "rtx")], "2", "a c bd"),
        ([serving("a"), serving("b", model="n"), empty("c", "o")], "1", "cab"),
        ([empty(name) for name in "abc"], "1", "abc"),
        ([serving("a"), empty("b")], "1", "b a"),
        ([serving("a")], "1", "a"),
        ([Member("a", "spark", True, {"m"}, {"m"}), empty("b")], "1", "b a"),
    ],
    ids=["batches", "share", "all", "two kinds", "other models", "first deployment", "down first", "sole", "moved"],
)
def test_order(members, batch, waves):
    assert " ".join("".join(wave) for wave in schedule(in_batches(members, batch)).waves) == waves


@given(
    st.lists(st.tuples(st.sampled_from("xy"), st.sampled_from("mn")), min_size=1, max_size=12),
    st.sampled_from(["1", "3", "100%"]),
)
def test_every_host_switches_once_after_its_canary_and_no_wave_takes_all_replicas(hosts, batch):
    members = {str(number): serving(str(number), kind, model) for number, (kind, model) in enumerate(hosts)}
    order = schedule(in_batches(members.values(), batch))
    turn = {name: number for number, wave in enumerate(order.waves) for name in wave}
    assert sorted(name for wave in order.waves for name in wave) == sorted(members)
    assert len(order.canaries) == len(set(hosts))
    assert all(turn[canary] < turn[name] for canary in order.canaries for name in members if name not in order.canaries)
    for model in "mn":
        replicas = [name for name in members if model in members[name].wants]
        assert len(replicas) < 2 or len({turn[name] for name in replicas}) > 1


def test_hosts_that_preparing_interrupts_go_one_at_a_time(tmp_path):
    run = Run(tmp_path)
    run.asked.put({"hosts": list("abcd"), "wants": {name: ["m"] for name in "abcd"}})
    for name in "abcd":
        run.work[name] = {**work.IDLE, "steps": {"driver": {"disrupts": True}}}
        run.sightings[name] = {"servers": {"m": {"health": "healthy", "release": {}}} if name in "ac" else {}}
    rollout.plan_phases(run, [])
    assert rollout.batches(run, "prepare") == [["b", "d"], ["a"], ["c"]]
    run.fail("b", "it broke")
    assert rollout.batches(run, "prepare") == []


def deploy(entry, found, hardware="rtx-5090"):
    findings = Findings()
    host, fleet = plan(entry, hardware=hardware)[0], FleetPlan(Path(), pinned(), {})
    return work.deploy(host, found, fleet, "serve", findings.about("one")), findings.text()


def test_memory_that_our_own_server_gives_back_counts_as_free():
    ours = {"m": {"release": rendered(QWEN, "amd64", hardware="rtx-5090"), "health": "healthy", "container": "c"}}
    full, changed = {"cards": [card(free=3 * GIB)]}, {**QWEN, "args": {"seed": 1}}
    own, text = deploy(changed, facts(driver=full, servers=ours))
    assert (own["changes"], text) == ({"m": "changed"}, "")
    assert "needs 27.2 GiB of memory and 3.0 GiB is free" in deploy(changed, facts(driver=full))[1]


def test_on_a_spark_the_systems_memory_counts_and_its_holder_is_named():
    holder = {"pid": 7, "process": "ollama", "container": "", "uuid": "GPU-0", "bytes": 80 * GIB}
    gpu = {"cards": [card(total=None, free=None)], "holders": [holder]}
    text = deploy(QWEN, facts(driver=gpu, memory={"MemTotal": 120 * GIB, "MemAvailable": 30 * GIB}), "dgx-spark")[1]
    assert "needs 48.0 GiB of memory and 30.0 GiB is free: ollama (process 7) holds 80.0 GiB" in text


def test_a_published_port_a_missing_gpu_and_a_missing_folder_are_found_before_any_change():
    theirs = [{"id": "1", "name": "my-vllm", "ours": False, "ports": [8000], "hooked": False}]
    text = deploy({"model": "/srv/m", "gpus": [3]}, facts(docker={"containers": theirs}, missing_paths=["/srv/m"]))[1]
    for part in ("port 8000 is held by the container my-vllm", "gpus names 3", "/srv/m, which is not on the host"):
        assert part in text


@pytest.mark.parametrize(
    ("hardware", "policy", "refused"),
    [("dgx-spark", None, True), ("rtx-5090", None, False), ("dgx-spark", "old", False)],
)
def test_quarantine_holds_on_like_hosts_until_what_failed_changes(hardware, policy, refused):
    release, findings = rendered(PLAIN), Findings()
    state = {"quarantine": {release["id"]: {"hardware": hardware, "policy": policy, "at": "noon", "why": "it broke"}}}
    rollout.check_quarantine(
        "one", {"releases": [release], "changes": {"m": "changed"}}, {"other": state}, False, findings
    )
    assert findings.failed == refused


def test_rollback_undoes_only_the_latest_rollout():
    def host(run, time):
        return facts(previous=[rendered(PLAIN)], state={**facts()["state"], "rollout": {"run": run, "time": time}})

    found = rollback.choose({"a": host("old", 1), "b": host("new", 2), "c": facts()}, "", Findings())
    assert [name for name in found if found[name]["switch"]] == ["b"]
