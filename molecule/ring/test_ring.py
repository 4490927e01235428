"""Three simulated Sparks, each cabled to the next with no switch. The engines are the stand-in."""

import pytest

from lab import engine, fleet, weights

PORTS = ["enp1s0f0np0", "enp1s0f1np1"]


def lay_cable(start, end):
    """Join two hosts with a veth pair. A container makes it, so that this machine's own network is left alone."""
    one, other = (fleet.container(host.name).attrs for host in (start, end))
    ends = f"{PORTS[0]} netns {one['State']['Pid']} type veth peer name {PORTS[1]} netns {other['State']['Pid']}"
    options = {"pid_mode": "host", "network_mode": "none", "cap_add": fleet.CAPABILITIES, "remove": True}
    engine.start().containers.run(one["Image"], f"link add {ends}", entrypoint="ip", **options)


@pytest.fixture
def ring(lab):
    for at, host in enumerate(lab.hosts):
        if not host.succeeds(f"ip link show {PORTS[0]}"):
            lay_cable(host, lab.hosts[(at + 1) % 3])
    entry = {"engine": "vllm", "model": weights.FILLER, "image": lab.entry["image"], "nodes": 3}
    lab.set(models={"smol": entry}, link={"ring": True, "interfaces": PORTS})
    return lab


def releases(lab):
    return [host.container()["Config"]["Labels"]["sparkfleet.release"] for host in lab.hosts]


def test_it_switches_and_rolls_back_as_one(ring):
    assert "its link to lab-02, lab-03 works" in ring.site()
    assert "Paris" in ring.hosts[0].answer()
    before = releases(ring)
    ring.override(args={"fake-fault": "garbage"})
    assert ring.site(ok=False).rpartition("PLAY [Report]")[2].count("is back, and verified") == 3
    assert releases(ring) == before
    ring.override(args={"seed": 1})
    ring.site()
    assert not set(releases(ring)) & set(before)
    ring.cli("rollback")
    assert releases(ring) == before
    assert "Paris" in ring.hosts[0].answer()
    ring.cli("unhold")


def test_a_throttled_link_is_reported(ring):
    ring.site()
    ring.hosts[1].sh(f"tc qdisc add dev {PORTS[1]} root tbf rate 20mbit burst 64kb latency 50ms")
    ring.override(args={"seed": 2})
    try:
        text = " ".join(ring.site().split())
    finally:
        ring.hosts[1].sh(f"tc qdisc del dev {PORTS[1]} root")
    assert "lab-01: its link from lab-02 carries only 0.02 of the 10 Gbit/s" in text
    assert "its link from lab-03 carries only 0.0" not in text


def test_sglang_runs_alone_and_on_the_ring_with_its_key_out_of_sight(ring):
    leader, entry = ring.hosts[0], {"engine": "sglang", "model": weights.FILLER, "image": ring.entry["image"]}
    ring.set(models={"smol": {**entry, "nodes": 3}})
    assert "SGLang's parser could not be loaded" in ring.site()
    assert "Paris" in leader.answer()
    assert "--node-rank 2" in " ".join(ring.hosts[2].container()["Args"])
    assert not leader.succeeds("curl -sf 127.0.0.1:8000/v1/models")
    assert leader.exposes(leader.sh("cat /run/sparkfleet/smol.header").split()[-1]) == []

    ring.set(models={"smol": {"recipe": "qwen3.8-27b-sglang", **entry}})
    ring.site()
    assert all("Paris" in host.answer() for host in ring.hosts)
