"""Releases that pass their checks and turn bad later, on two hosts behind a gateway."""

import functools
import itertools
import json
import signal
import subprocess
import time

import pytest

from lab import fleet
from lab.clients import ask, client, steady_load
from lab.common import wait_for
from lab.user import PROGRAMS, environment

# Time for the run to end, as the light check waits for that.
LIFE_SECONDS = 20
QUICK = {"interval_seconds": 1}
SEEDS = itertools.count()
TURNS = {
    "crashes": {"fake-life-seconds": LIFE_SECONDS},
    "errors": {"fake-sour-seconds": LIFE_SECONDS},
    "garbage": {"fake-sour-seconds": LIFE_SECONDS, "fake-sour-fault": "garbage"},
}


def last_good(host):
    return host.state()["last_good"]["smol"]


def events(lab):
    return [json.loads(line) for line in lab.on_services("cat /run/hub/webhook.log 2>/dev/null").splitlines()]


def set_release(lab, **args):
    lab.override(args={"fake-slots": 9, "seed": next(SEEDS), **args}, watchdog=QUICK)


@pytest.fixture
def good(lab):
    """Bring both hosts to a release that counts as proven, and give its id."""
    lab.set(probation_hours=0)
    lab.override(args={"fake-slots": 9}, watchdog=QUICK)
    lab.site()
    lab.unset("probation_hours")
    return last_good(lab.hosts[0])


@pytest.fixture
def through(lab):
    return client(lab.named["lab-gw"].address)


def await_fall_back(host, good):
    wait_for(f"{host.name} to go back", lambda: last_good(host) == good and "Paris" in host.answer(), 120)


@pytest.mark.parametrize("turn", ["crashes", "garbage"])
def test_both_hosts_go_back_with_no_controller(lab, good, through, turn):
    set_release(lab, **TURNS[turn])
    lab.site()
    bad = last_good(lab.hosts[0])
    assert bad != good
    for host in lab.hosts:
        await_fall_back(host, good)
    wait_for("the gateway", lambda: "Paris" in ask(through).text)
    wait_for("word of it", lambda: len([each for each in events(lab) if f"{bad} failed twice" in each["text"]]) == 2)
    assert f"the host went back by itself from {bad}" in " ".join(lab.cli("status", ok=False).split())
    assert "is quarantined" in lab.site(ok=False)
    assert lab.hosts[0].exposes("hook-with-a-secret-path") == []


@pytest.mark.parametrize("turn", ["errors", "crashes"])
def test_with_a_canary_time_clients_lose_at_most_the_open_streams(lab, good, through, turn):
    canary, other = lab.hosts
    container = other.container()["Id"]
    lab.set(canary_hours=1)
    set_release(lab, **TURNS[turn])
    with steady_load(through) as answers:
        assert "it waits for smol" in lab.site()
        await_fall_back(canary, good)
    lost = [each for each in answers if each.trouble]
    print(f"{turn}: {len(lost)} of {len(answers)} requests lost")
    # Three clients, and two crashes.
    assert len(lost) <= (6 if turn == "crashes" else 0), lost
    assert other.container()["Id"] == container
    assert "Lua function" not in canary.sh("journalctl -u sparkfleet-proxy")


def test_the_rest_follow_once_the_canarys_time_is_over(lab, good):
    canary, other = lab.hosts
    lab.set(canary_hours=25 / 3600)
    set_release(lab)
    lab.site()
    began, status = time.monotonic(), lab.status()
    assert (status["exit"], last_good(other)) == (0, good)
    assert "lab-01 has to serve" in status["hosts"]["lab-02"]["waiting"]
    assert "it waits for smol" in lab.site("--limit", "lab-02")
    time.sleep(max(25 - (time.monotonic() - began), 0))
    lab.site()
    assert last_good(other) == last_good(canary) != good


def test_damaged_files_block_nothing(lab, good, node):
    files = f"state.json releases/{good}.json servers/smol.json rollout-lock.json"
    node.sh(f"cd /var/lib/sparkfleet && truncate -s 0 {files}")
    lab.cli("unlock")
    node.reboot()
    wait_for("an answer", node.answer)
    wait_for("word of it", lambda: "damaged" in [each["event"] for each in events(lab)])
    lab.site()
    assert last_good(node) == good


def test_a_full_disk_is_named_and_a_crashed_engine_restarts_on_it(lab, good, node):
    folder = "/var/lib/sparkfleet"
    node.sh(f"cp -a {folder} /root/kept && mount -t tmpfs -o size=64m none {folder} && cp -a /root/kept/. {folder}")
    try:
        assert not node.succeeds(f"cat /dev/zero > {folder}/filler")
        container = node.container()["Id"]
        node.sh("docker kill sparkfleet-smol")
        wait_for("a new engine", lambda: node.succeeds(f"docker ps -q --no-trunc | grep -v {container}"))
        wait_for("an answer", node.answer)
        assert f"the disk of {folder} is full" in lab.cli("status", ok=False)
    finally:
        node.sh(f"umount --lazy {folder} && rm -r /root/kept")
        node.reboot()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_interrupted_deploy_switches_no_further_host_and_gives_back_its_locks(lab, good, number):
    canary, other = lab.hosts
    set_release(lab, **{"fake-start-seconds": 3})
    command = [PROGRAMS / "sparkfleet", "deploy", "-i", fleet.INVENTORY]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # A background job would inherit a SIGINT that is ignored.
    hear = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    run = subprocess.Popen(command, env=environment(), text=True, preexec_fn=hear, **streams)
    wait_for("the canary's switch", lambda: canary.state()["attempt"])
    run.send_signal(number)
    assert "A switch that has begun goes on" in run.communicate()[0]
    wait_for("its end", lambda: last_good(canary) != good)
    time.sleep(4)
    assert (last_good(other), other.state()["attempt"]) == (good, None)
    assert not any(host.succeeds("test -e /var/lib/sparkfleet/rollout-lock.json") for host in lab.hosts)


def test_a_frozen_docker_is_not_restarted(lab, good, node):
    process = node.process_of("docker")
    node.sh(f"kill -STOP {process}")
    try:
        assert "Docker is running but does not answer" in lab.site(ok=False)
    finally:
        node.sh(f"kill -CONT {process}")
    assert node.process_of("docker") == process
