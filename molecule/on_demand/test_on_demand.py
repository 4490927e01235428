"""Three models of real llama.cpp on one host with room for one."""

import collections
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from lab.clients import ask, client
from lab.common import wait_for

NAMES = ("one", "two", "three")


@pytest.fixture(autouse=True)
def _three_models(lab):
    lab.set(models={name: {**lab.entry, "on_demand": True, "port": 8000 + at} for at, name in enumerate(NAMES)})
    lab.site()


def running(node):
    return node.sh("docker ps --format {{.Names}}").replace("sparkfleet-", "").split()


def assert_all_answer(node):
    for name in NAMES:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        reply = client(node.address).chat.completions.create(
            model=name, messages=question, temperature=0, max_tokens=12
        )
        assert (reply.model, "Paris" in reply.choices[0].message.content, running(node)) == (name, True, [name])


@contextmanager
def crowd(node):
    """Twenty clients that ask for random models, and never try again."""
    answers, done = [], threading.Event()

    def keep_asking(seed):
        chance, through = random.Random(seed), client(node.address).with_options(timeout=300)
        while not done.is_set():
            name, began = chance.choice(NAMES), time.monotonic()
            answers.append(answer := ask(through, "Tell a story.", model=name, max_tokens=12))
            answer.client, answer.seconds = seed, time.monotonic() - began
            time.sleep(chance.random() + bool(answer.trouble))

    with ThreadPoolExecutor(20) as pool:
        for seed in range(20):
            pool.submit(keep_asking, seed)
        try:
            yield answers
        finally:
            done.set()


def await_more(answers):
    count = len(answers)
    wait_for("good answers", lambda: sum(not each.trouble for each in answers[count:]) > 30, 180)


def test_each_is_started_in_turn_and_sleep_is_no_drift(lab, node):
    assert [each.id for each in client(node.address).models.list()] == sorted(NAMES)
    assert_all_answer(node)
    assert "changed=0" in lab.site()
    status = lab.status()
    healths = [each["health"] for each in status["hosts"]["lab-01"]["models"].values()]
    assert (status["exit"], sorted(healths)) == (0, ["asleep", "asleep", "healthy"])
    assert "asleep, starts in" in lab.cli("status")

    lab.cli("start", "--model", "one")
    assert running(node) == ["one"]
    lab.cli("stop", "--model", "one")
    assert "AuthenticationError" in ask(client(node.address, "sk-none"), model="two").trouble
    time.sleep(1)
    assert running(node) == []
    assert "Did you mean one?" in lab.cli("start", "--model", "onee", ok=False)


def test_a_model_that_cannot_start_says_so_at_once_and_leaves_the_others(lab, node):
    lab.cli("stop", "--model", "two")
    weights = node.sh("find /var/lib/sparkfleet/weights -name '*.gguf'")
    node.sh(f"mv {weights} {weights}.away")
    try:
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(lambda _: ask(client(node.address), model="two"), range(3)))
    finally:
        node.sh(f"mv {weights}.away {weights}")
    assert ["two failed to start" in each.trouble for each in answers] == [True] * 3, answers
    assert '"strikes": 1' in node.sh("cat /var/lib/sparkfleet/servers/two.json")
    assert_all_answer(node)


def test_a_rollout_a_rollback_and_a_reboot_in_the_midst_of_a_crowd(lab, node):
    with crowd(node) as answers:
        await_more(answers)
        lab.set(overrides={name: {"args": {"seed": 7}} for name in NAMES[:2]})
        lab.site()
        await_more(answers)
        lab.cli("rollback")
        await_more(answers)
        assert [each for each in answers if each.trouble] == []
        node.reboot(clean=False)
        await_more(answers)
    assert_all_answer(node)
    lab.cli("unhold")


@pytest.mark.full
def test_twenty_clients_for_ten_minutes(node):
    began = node.sh("date +%s")
    node.sh(f"systemd-run --collect -u events docker events --since {began} --format {{{{.Action}}}}")
    before = len(running(node))
    with crowd(node) as answers:
        time.sleep(600)
    events = node.sh(f"systemctl stop events; journalctl -u events -o cat --since @{began}").split()
    at_once = list(itertools.accumulate(({"start": 1, "die": -1}.get(each, 0) for each in events), initial=before))
    starts, fewest = events.count("start"), min(collections.Counter(each.client for each in answers).values())
    longest = max(each.seconds for each in answers)
    print(f"{len(answers)} answers, {starts} starts, at least {fewest} for each client, longest wait {longest:.0f} s")
    assert [each for each in answers if each.trouble] == []
    assert (max(at_once), len({each.client for each in answers})) == (1, 20)
    assert 10 < starts < len(answers) / 5
