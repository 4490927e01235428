"""One model on two hosts, with the fake engine. The scenario `pair` has the real one."""

import pytest

from lab import weights
from lab.common import wait_for

CABLE = "enp1s0f1np1"


@pytest.fixture
def pair(lab):
    entry = {"engine": "vllm", "model": weights.FILLER, "image": lab.entry["image"], "nodes": 2}
    lab.set(models={"smol": entry})
    return lab


@pytest.fixture
def serving(pair):
    """The pair, with the shared model in service and nothing else."""
    is_up = pair.hosts[1].succeeds("docker inspect sparkfleet-smol | grep -q -- --headless") and pair.hosts[0].answer()
    if not is_up:
        pair.site()
    return pair


def releases(lab):
    return [host.state()["last_good"]["smol"] for host in lab.hosts]


def test_the_cable_has_its_address_and_mtu_and_its_ports_are_fenced(lab):
    one, two = lab.hosts
    assert "10.213.78.111/24" in one.sh(f"ip address show {CABLE}")
    assert [one.sh(f"cat /sys/class/net/{name}/mtu") for name in (CABLE, "eth0")] == ["9000", "1500"]
    one.sh("systemd-run --unit rendezvous python3 -m http.server 29501 --directory /usr/share/doc")
    wait_for("the listener", lambda: two.succeeds("curl -sf -m 2 http://10.213.78.111:29501"))
    assert not two.succeeds(f"curl -sf -m 2 http://{one.address}:29501")
    one.sh("systemctl stop rendezvous")


def test_the_management_interface_is_refused(lab):
    lab.set("lab-01", link={"interfaces": ["eth0"], "addresses": ["10.213.78.111/24"]})
    assert "eth0 is how this host is reached" in lab.converge(ok=False)
    assert "10.213.78.111" not in lab.hosts[0].sh("ip address show eth0")


def test_addresses_that_the_owner_set_in_the_other_order_are_left_alone(pair):
    owners = dict(zip(pair.hosts, ("192.168.100.11/24", "192.168.100.10/24"), strict=True))
    for host, address in owners.items():
        host.sh(f"ip address add {address} dev {CABLE}")
        pair.set(host.name, link={"interfaces": [CABLE]})
    try:
        text = pair.converge(ok=False)
        for host, address in owners.items():
            assert f"sparkfleet_link: {{interfaces: [{CABLE}], addresses: [{address}], mtu: 9000}}" in text
            assert host.sh(f"ip address show {CABLE}").count("192.168.100.") == 1
    finally:
        for host, address in owners.items():
            host.sh(f"ip address del {address} dev {CABLE}")


@pytest.mark.full
def test_the_same_addresses_are_adopted_with_their_mtu(lab):
    forget = "systemctl stop sparkfleet-link && rm -f /run/sparkfleet/link.json /etc/sparkfleet-link.json"
    for host in lab.hosts:
        host.sh(f"{forget} && ip link set {CABLE} mtu 1500")
    try:
        lab.converge()
        assert [host.sh(f"cat /sys/class/net/{CABLE}/mtu") for host in lab.hosts] == ["1500", "1500"]
    finally:
        for host in lab.hosts:
            host.sh(f"{forget} && ip address flush dev {CABLE}")
        lab.converge()


def test_a_port_that_is_made_anew_gets_its_address_again(lab, node):
    """As when a Spark's cable is reseated. The real port is set aside, since it cannot be made anew from here."""
    is_set_up = f"ip address show {CABLE} | grep -q 10.213.78.111/24 && grep -q 9000 /sys/class/net/{CABLE}/mtu"
    node.sh(f"ip link set {CABLE} down && ip address flush dev {CABLE} && ip link set {CABLE} name aside")
    try:
        node.sh(f"ip link add {CABLE} type veth peer name vethfar")
        wait_for("the new port's address", lambda: node.succeeds(is_set_up), 20)
    finally:
        node.sh(f"ip link del {CABLE}; ip link set aside name {CABLE}")
    wait_for("the peer's call", lambda: lab.hosts[1].succeeds("bash -c ': < /dev/tcp/10.213.78.111/29500'"), 20)


def test_both_ranks_start_and_only_the_leader_serves(pair):
    # The link is checked before a new release.
    pair.override(args={"seed": 99})
    text = pair.site()
    leader, worker = pair.hosts
    assert "its link to lab-02 works" in text
    assert "rank 1 of lab-01" in text
    assert "Paris" in leader.answer()
    assert "--headless" in worker.container()["Args"]
    assert {f"NCCL_SOCKET_IFNAME={CABLE}", "VLLM_HOST_IP=10.213.78.112"} <= set(worker.container()["Config"]["Env"])
    assert pair.status()["exit"] == 0


@pytest.mark.usefixtures("serving")
def test_a_release_that_fails_on_the_leader_is_undone_on_both(pair):
    before = releases(pair)
    pair.override(args={"fake-fault": "garbage"})
    text = pair.site(ok=False)
    assert "garbage" in text
    assert text.rpartition("PLAY [Report]")[2].count("is back, and verified") == 2
    assert releases(pair) == before
    assert [host.container()["Config"]["Labels"]["sparkfleet.release"] for host in pair.hosts] == before
    assert "Paris" in pair.hosts[0].answer()


@pytest.mark.usefixtures("serving")
def test_when_one_rank_dies_both_restart(pair):
    before = pair.containers()
    pair.hosts[1].sh("docker kill sparkfleet-smol")
    wait_for("the leader to follow", lambda: not pair.hosts[0].answer())
    wait_for("an answer", pair.hosts[0].answer)
    assert not set(pair.containers()) & set(before)


@pytest.mark.usefixtures("serving")
def test_one_host_cannot_switch_without_the_other(pair):
    pair.override(args={"seed": 1})
    assert "shares this model with lab-02, which is not in this run" in pair.site("-l", "lab-01", ok=False)


@pytest.mark.full
@pytest.mark.usefixtures("serving")
def test_nor_can_one_be_retired(pair):
    assert "lab-02 shares smol with lab-01" in pair.cli("retire", "lab-02", ok=False)


@pytest.mark.full
@pytest.mark.usefixtures("serving")
def test_a_link_that_drops_large_frames_is_named(pair):
    rule = f"INPUT -i {CABLE} -m length --length 1501:65535 -j DROP"
    pair.override(args={"seed": 1})
    pair.hosts[0].sh(f"iptables -I {rule}")
    try:
        assert "frames of 9000 bytes do not get through from lab-02" in pair.site(ok=False)
    finally:
        pair.hosts[0].sh(f"iptables -D {rule}")
    wait_for("an answer", pair.hosts[0].answer)


@pytest.mark.full
@pytest.mark.parametrize("victim", [0, 1], ids=["leader", "worker"])
def test_a_power_cut_in_the_middle_of_a_switch_leaves_both_on_the_old_release(pair, victim):
    pair.site()
    before = releases(pair)
    pair.override(args={"fake-start-seconds": 40, "seed": victim})
    run = pair.start_site()
    on_trial = "cd /run/sparkfleet/servers/smol && test -e trial && grep -q starting status.json"
    wait_for("both ranks to start", lambda: all(host.succeeds(on_trial) for host in pair.hosts))
    pair.hosts[victim].reboot(clean=False)
    run.communicate()
    assert run.returncode
    wait_for("both to settle", lambda: not any(host.state()["attempt"] for host in pair.hosts), 180)
    assert releases(pair) == before
    assert "Paris" in pair.hosts[0].answer()
    pair.cli("unlock")


@pytest.mark.full
def test_they_switch_roll_back_stop_start_and_part_together(pair):
    pair.site()
    before = releases(pair)
    pair.override(args={"seed": 7})
    pair.site()
    assert not set(releases(pair)) & set(before)
    pair.cli("rollback")
    assert releases(pair) == before
    for command in ("stop", "start", "unhold"):
        pair.cli(command)
    assert "Paris" in pair.hosts[0].answer()
    pair.restore()
    pair.site()
    assert all("Paris" in host.answer() for host in pair.hosts)
