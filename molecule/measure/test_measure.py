"""bench, tune, an upgrade's gate, selftest and the live view, with real llama.cpp."""

import itertools
import json
import os
import signal
import subprocess

import pytest
import yaml

from lab import engine, engines, fleet, weights
from lab.clients import ANN
from lab.common import REGISTRY, ROOT, wait_for
from lab.user import PROGRAMS, environment, execute

SMALL = ("--concurrency", "2", "--prompt-tokens", "128", "--output-tokens", "8")
# Prompts are then read one token at a time.
POOR = {"ubatch-size": 1}


def start(*words):
    command = [PROGRAMS / "sparkfleet", *words, "-i", fleet.INVENTORY]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # A test that runs in the background would hand down its deafness to Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(command, env=environment(), cwd=ROOT, text=True, start_new_session=True, **streams)


def footprint(node):
    state = node.state()
    records = node.sh("ls /var/lib/sparkfleet /var/lib/sparkfleet/releases /run/sparkfleet/servers/smol")
    return {key: state[key] for key in state if key != "verified"}, records, node.container()["Args"]


@pytest.mark.usefixtures("deployed")
def test_a_hosts_report_says_what_was_measured(lab, node, tmp_path):
    report = json.loads(lab.cli("bench", *SMALL, "--cached", "--quality", "--json", "--output", tmp_path))
    (result,) = report["results"]
    (served,) = result["deployments"]
    fresh, repeated = result["points"]
    assert served["digest"] in lab.lock.read_text()
    assert served["commit"] in lab.lock.read_text()
    assert served["command"].endswith(" ".join(node.container()["Args"]))
    assert fresh["output_tokens"] == 8 * fresh["requests"]
    assert abs(fresh["prompt_tokens_counted"] / fresh["requests"] - 128) < 13
    assert fresh["cached_tokens"] < 0.3 * fresh["prompt_tokens_counted"] < repeated["cached_tokens"]
    assert len(result["quality"]["cases"]) == 15
    assert 0 < result["quality"]["score"] < 1
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".html", ".json", ".md"]


def test_a_url_is_measured_with_the_fleets_provenance(lab, node):
    lab.set(gateway_keys={"ann": ANN}, open_to_lan=True)
    lab.site()
    words = [PROGRAMS / "sparkfleet", "bench", "-i", fleet.INVENTORY, "--url", f"http://{node.address}:4000/v1", *SMALL]
    report = json.loads(execute(*words, "--model", "smol", "--json", OPENAI_API_KEY=ANN, no_proxy=node.address).text)
    assert report["decode_tok_s_p50"] > 0
    assert report["results"][0]["deployments"][0]["host"] == "lab-01"
    assert ANN not in json.dumps(report)


def test_tune_finds_a_poor_setting_and_leaves_the_host_as_it_was(lab, node):
    lab.override(args=POOR, checks={"speed": "off"})
    lab.site()
    before = footprint(node)
    text = lab.cli("tune", "lab-01", "smol", *SMALL, "--trials", "3")
    print(text)
    assert footprint(node) == before
    assert "Paris" in node.answer()
    advice = yaml.safe_load("sparkfleet_overrides:" + text.partition("sparkfleet_overrides:")[2].partition("\n\n")[0])
    assert advice["sparkfleet_overrides"]["smol"]["args"]["ubatch-size"] in (None, 2048)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_so_it_does_when_it_is_interrupted(lab, node, how):
    lab.override(args=POOR, checks={"speed": "off"})
    lab.site()
    before, run = footprint(node), start("tune", "lab-01", "smol", *SMALL)
    wait_for("a trial", lambda: node.succeeds("test -e /run/sparkfleet/servers/smol/trial"), 180)
    os.killpg(run.pid, how)
    run.communicate()
    wait_for(
        "the host to notice",
        lambda: not node.succeeds("systemctl list-units 'sparkfleet-job-*' | grep -q running"),
        120,
    )
    assert footprint(node) == before
    assert "Paris" in node.answer()
    assert lab.status()["exit"] == 0


@pytest.mark.usefixtures("deployed")
def test_selftest_writes_a_report_with_nothing_private(lab, node, tmp_path):
    text = lab.cli("selftest", "--output", tmp_path / "report.json")
    report = (tmp_path / "report.json").read_text()
    assert "server 1 answers" in text
    assert json.loads(report)["ok"]
    private = ("lab-01", node.address, "smol", REGISTRY, node.sh("cat /etc/sparkfleet/api-key"))
    assert [each for each in private if each in report] == []


@pytest.mark.usefixtures("deployed")
def test_the_live_view_shows_a_server_going_down(lab, node):
    run = start("status", "--watch", "1")
    try:
        assert any("healthy" in line for line in run.stdout)
        node.sh("systemctl stop sparkfleet-server@smol")
        assert any("DOWN" in line for line in run.stdout)
        assert not any("the fleet is not" in line for line in itertools.islice(run.stdout, 8))
    finally:
        os.killpg(run.pid, signal.SIGINT)
    assert "Traceback" not in run.communicate()[0]


def test_the_gate_keeps_a_sound_nightly_and_undoes_a_slower_one(lab, node):
    def publish(*env):
        engines.publish(engine.start(), "fake", "lab/gated:nightly", env)

    weights.publish("fake")
    publish()
    gate = {"concurrency": [1], "prompt_tokens": 32, "output_tokens": 40, "max_slowdown": 25}
    lab.set(models={"smol": {**fleet.MODELS["fake"], "image": f"{REGISTRY}/lab/gated:nightly"}}, upgrade_gate=gate)
    lab.site()
    publish("NEWS=1")
    assert "smol passed the upgrade's gate" in lab.cli("upgrade")
    before, lock = node.container()["Image"], lab.lock.read_text()
    # Not slow enough for the check `speed`.
    publish("FAKE_TOKEN_MS=7")
    assert "one stream, tok/s went from" in lab.cli("upgrade", ok=False)
    assert (node.container()["Image"], lab.lock.read_text()) == (before, lock)
