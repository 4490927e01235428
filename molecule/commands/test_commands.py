"""The day-two commands, as someone who has not read the manual uses them."""

import itertools
import json
import os
import pty
import re
import signal
import subprocess
import time

import pytest

from lab import engine, engines, fleet
from lab.clients import ask, client, steady_load
from lab.common import REGISTRY, ROOT, wait_for
from lab.user import PROGRAMS, environment, execute

SEEDS = itertools.count()


@pytest.fixture(autouse=True)
def _well(lab):
    states = [host.state() for host in lab.hosts if host.succeeds("test -e /var/lib/sparkfleet/state.json")]
    for mark, command in (("hold", "unhold"), ("stopped", "start")):
        if any(state[mark] for state in states):
            lab.cli(command)
    lab.site()


@pytest.fixture
def through(lab):
    return client(lab.named["lab-gw"].address)


def release(host):
    return host.state()["last_good"]["smol"]


def deploy_another(lab):
    lab.override(args={"seed": next(SEEDS), "fake-slots": 9})
    lab.site()
    return release(lab.hosts[0])


def listed(through):
    return [model.id for model in through.models.list()]


def test_a_rollback_returns_to_a_rejected_release_only_if_that_is_named(lab, node):
    first, rejected = release(node), deploy_another(lab)
    lab.cli("rollback")
    lab.cli("unhold")
    containers = lab.containers()
    assert f"rollback --to {rejected}" in lab.cli("rollback", ok=False)
    assert f"They have: {rejected} (smol)" in lab.cli("rollback", "--to", "abc", ok=False)
    assert (release(node), lab.containers()) == (first, containers)
    lab.cli("rollback", "--to", rejected)
    assert [release(host) for host in lab.hosts] == [rejected, rejected]


def test_a_rollback_publishes_what_the_hosts_serve_while_the_inventory_is_broken(lab, through):
    lab.override(aliases=["newer"])
    lab.site()
    assert listed(through) == ["newer", "smol"]
    lab.unset("overrides")
    assert "no host will answer to newer" in lab.cli("plan")
    lab.set(models={"never": {**lab.entry, "port": 8001}, "broken": {"recipe": "no-such", "port": 8002}})
    lab.cli("rollback")
    assert listed(through) == ["smol"]
    assert "Paris" in ask(through).text


def test_plan_shows_old_values_and_the_order(lab):
    lab.override(args={"seed": 77})
    text = lab.cli("plan")
    assert "--seed: unset -> 77" in text
    assert "Order: lab-01 (canary); then lab-02" in text


def on_a_terminal(answer, *words):
    """Run a command on a terminal, and answer its question."""
    process, terminal = pty.fork()
    if not process:
        os.chdir(ROOT)
        os.execve(PROGRAMS / "sparkfleet", ["sparkfleet", *words, "-i", str(fleet.INVENTORY)], environment())
    text, is_answered = "", False
    try:
        while piece := os.read(terminal, 4096):
            text += piece.decode()
            if "Type yes" in text and not is_answered:
                # Ansible drops what is typed before it begins to read.
                time.sleep(1)
                is_answered = bool(os.write(terminal, f"{answer}\r".encode()))
    except OSError:
        pass  # the command has closed its terminal
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]), text


def test_the_last_replica_is_not_stopped_without_a_word(lab, node):
    status, text = on_a_terminal("no", "stop", "lab-02")
    assert (status, "last healthy" in text) == (0, False)
    status, text = on_a_terminal("no", "stop", "lab-01")
    assert (status, "Paris" in node.answer()) == (1, True), text
    assert on_a_terminal("yes", "stop", "lab-01")[0] == 0
    assert node.answer() == ""
    lab.cli("start", "lab-01")
    assert "this stops the last healthy replica of smol" in lab.cli("stop", "-l", "lab-01")


def test_a_restart_loses_no_request(lab, through):
    deploy_another(lab)
    before = lab.containers()
    with steady_load(through) as answers:
        assert lab.cli("restart").count("restarted") == 2
    assert [each for each in answers if each.trouble] == []
    assert not set(lab.containers()) & set(before)


def test_check_changes_nothing(lab):
    deploy_another(lab)
    before = lab.containers(), [host.state() for host in lab.hosts], fleet.INVENTORY.read_text()
    for command in ("stop", "start", "restart", "unhold", "prune", "uninstall", "rollback", "update-os"):
        assert "would" in lab.cli(command, "--check"), command
    assert "would tune" in lab.cli("tune", "lab-01", "smol", "--check")
    assert "Would clear lab-02" in lab.cli("retire", "lab-02", "--clear", "--check")
    lab.cli("unlock", "--check")
    assert (lab.containers(), [host.state() for host in lab.hosts], fleet.INVENTORY.read_text()) == before


def test_logs_have_times_and_can_be_followed(lab, node):
    assert re.search(r"lab-01, smol:\n  \d{4}-\d\d-\d\dT\d\d:\d\d", lab.cli("logs", "lab-01", "--since", "1h"))
    assert "argv" not in lab.cli("logs", "lab-01", "--since", "2099-01-01")
    assert "lab-gw, proxy:" in lab.cli("logs", "lab-gw")
    command = [PROGRAMS / "sparkfleet", "logs", "lab-01", "-f", "-n", "1", "-i", fleet.INVENTORY]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    following = subprocess.Popen(command, env=environment(), text=True, **streams)
    try:
        following.stdout.readline()
        node.sh("systemctl restart sparkfleet-server@smol")
        assert any(line.startswith("lab-01, smol: ") and "argv" in line for line in following.stdout)
    finally:
        following.send_signal(signal.SIGTERM)
        following.communicate(timeout=30)
    wait_for("an answer", node.answer)


def test_reports_come_as_json_alone(lab):
    def document(*words):
        command = [PROGRAMS / "sparkfleet", *words, "--json", "-i", fleet.INVENTORY]
        return json.loads(subprocess.check_output(command, env=environment(), stdin=subprocess.DEVNULL))

    entries = document("history")["entries"]
    assert {each["host"] for each in entries} == {"lab-01", "lab-02"}
    assert [each["at"] for each in entries] == sorted(each["at"] for each in entries)
    assert document("doctor")["hosts"]["lab-01"]["gpu"] == "none"
    assert "argv" in document("logs", "lab-02")["hosts"]["lab-02"]["smol"]
    assert "Paris" in document("ask", "What is the capital of France?", "lab-02")["hosts"]["lab-02"]["smol"]


MISTAKES = {
    "logs --model smoll": "Did you mean smol?",
    "ask Hi --model smoll": "Did you mean smol?",
    "logs --since yesterday": "Give an age such as",
    "stop lab-01 lab-2": "Did you mean lab-02?",
    "history -l nowhere": "no host or group nowhere",
    "diagnose nowhere": "there is no such file",
}


def test_a_mistake_gets_one_message(lab):
    for typed, said in MISTAKES.items():
        done = execute(PROGRAMS / "sparkfleet", *typed.split(), "-i", fleet.INVENTORY, ok=False)
        assert (done.status, done.text.count("error: "), said in done.text) == (2, 1, True), done.text
        assert not re.search(r"\[ERROR\]|\[WARNING\]|Traceback", done.text)


def test_prune_frees_the_cache_of_an_image_that_the_inventory_has_dropped(lab, node):
    digest = engines.publish(engine.start(), "fake", "lab/dropped:nightly", news="dropped")[engines.ARCHITECTURE]
    blob = f"/var/lib/sparkfleet/blobs/{digest.removeprefix('sha256:')}"
    lab.override(image=f"{REGISTRY}/lab/dropped:nightly")
    lab.site()
    assert node.succeeds(f"test -e {blob}")
    deploy_another(lab)
    lab.cli("prune")
    assert digest in lab.lock.read_text()
    assert not node.succeeds(f"test -e {blob}")


@pytest.mark.parametrize("options", [[], ["--clear"]])
def test_a_retired_host_listens_no_more(lab, through, options):
    retired = lab.hosts[1]
    lab.cli("retire", "lab-02", *options)
    assert ":4001" not in retired.sh("ss -ltn")
    assert retired.succeeds("test -e /var/lib/sparkfleet") == (not options)
    assert "Paris" in ask(through).text
