"""Real vLLM with tensor parallel 2 across two hosts."""

import json
import shlex

import pytest

from lab import weights
from lab.common import wait_for


@pytest.fixture
def pair(lab):
    weights.publish_small(weights.PAIR_MODEL)
    args = {"enforce-eager": True, "max-model-len": 512, "dtype": "bfloat16"}
    # The lab's image has no compiler, which one step of tensor parallelism would call even when eager.
    env = {**lab.entry["env"], "OMP_NUM_THREADS": "1", "TORCHDYNAMO_DISABLE": "1"}
    lab.set(
        models={
            "smol": {
                **lab.entry,
                "model": weights.PAIR_MODEL,
                "task": "completion",
                "nodes": 2,
                "args": args,
                "env": env,
            }
        }
    )
    lab.site()
    return lab


def completes(host):
    body = json.dumps({"model": "smol", "prompt": "1, 2, 3, 4, 5,", "max_tokens": 4, "temperature": 0})
    headers = "-H @/run/sparkfleet/smol.header -H 'Content-Type: application/json'"
    return host.succeeds(
        f"curl -sf -m 30 {headers} -d {shlex.quote(body)} 127.0.0.1:8000/v1/completions | grep -q ' 6,'"
    )


def running(lab):
    return [host.container()["Config"]["Labels"]["sparkfleet.release"] for host in lab.hosts]


def test_it_answers_and_its_ranks_talk_over_the_link_alone(pair):
    leader, worker = pair.hosts
    assert completes(leader)
    assert "--tensor-parallel-size 2" in " ".join(leader.container()["Args"])
    assert "10.213.78.111:" in worker.sh("ss -Htn state established")
    assert leader.address not in worker.sh("ss -Htn state established")


def test_it_recovers_when_the_worker_restarts(pair):
    before = pair.containers()
    pair.hosts[1].reboot(clean=False)
    wait_for("an answer", lambda: completes(pair.hosts[0]), 600)
    assert not set(pair.containers()) & set(before)


def test_it_rolls_back_as_a_pair(pair):
    before = running(pair)
    pair.override(args={"seed": 1}, checks={"riddle": {"prompt": "1, 2, 3,", "expect": "marigold"}})
    text = pair.site(ok=False)
    assert "the check riddle failed" in text
    assert text.rpartition("PLAY [Report]")[2].count("is back, and verified") == 2
    assert running(pair) == before
    assert completes(pair.hosts[0])
