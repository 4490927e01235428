import pytest

from lab import baseline
from lab.clients import ANN, ask, client
from lab.common import SUBNET, wait_for

SSH = "timeout 5 ssh -F /root/only_login"


@pytest.fixture(autouse=True)
def _tunnelled(lab):
    baseline.restore(lab)
    yield from baseline.watch(lab)


@pytest.fixture
def relay(lab):
    return lab.named["lab-relay"]


@pytest.fixture
def no_inbound_but_ssh(node):
    rules = ["-j DROP", "-i lo -j ACCEPT", "-m conntrack --ctstate ESTABLISHED -j ACCEPT"]
    rules.append(f"-s {SUBNET.replace('0/24', '1')} -p tcp --dport 22 -j ACCEPT")
    node.sh(" && ".join(f"iptables -I INPUT {rule}" for rule in rules))
    yield
    node.sh(" && ".join(f"iptables -D INPUT {rule}" for rule in rules))


@pytest.mark.usefixtures("no_inbound_but_ssh")
def test_a_host_that_takes_no_connection_streams_through_the_relay_also_after_its_restart(node, relay):
    assert not relay.succeeds(f"timeout 2 bash -c '</dev/tcp/{node.address}/22'")
    answer = ask(client(relay.address))
    assert ("Paris" in answer.text, answer.pieces > 3, answer.trouble) == (True, True, "")
    assert "AuthenticationError" in ask(client(relay.address, "wrong")).trouble
    for clean in (True, False):
        relay.reboot(clean)
        wait_for("the tunnel", lambda: "Paris" in ask(client(relay.address)).text)


def test_the_host_itself_opens_no_port(node):
    assert [line for line in node.sh("ss -Hltn").splitlines() if "127.0.0." not in line and ":22 " not in line] == []
    assert node.exposes(ANN, node.sh("sed -n 3p /etc/sparkfleet/connector/key")) == []


@pytest.mark.parametrize(
    ("wish", "refusal"),
    [
        ("relay id", "open failed"),
        ("-N -R 0.0.0.0:4005:127.0.0.1:22 relay", "remote port forwarding failed"),
        ("-N -R /tmp/socket:127.0.0.1:22 relay", "remote port forwarding failed"),
        ("-W 127.0.0.1:22 relay", "administratively prohibited"),
    ],
)
def test_the_relays_account_can_do_nothing_but_its_forward(node, wish, refusal):
    node.sh("grep -v RemoteForward /etc/sparkfleet/connector/ssh_config > /root/only_login")
    text = node.sh(f"{SSH} {wish} </dev/null 2>&1; echo status $?")
    assert (text.endswith("status 255"), refusal in text) == (True, True), text


@pytest.mark.full
def test_a_relay_with_another_host_key_is_refused_until_a_run_has_seen_it(lab, node, relay):
    relay.sh("rm /etc/ssh/ssh_host_* && ssh-keygen -A && systemctl restart ssh && pkill -u sparkfleet-relay")
    wait_for("the refusal", lambda: node.succeeds("journalctl -u sparkfleet-connector | grep 'verification failed'"))
    assert ask(client(relay.address)).trouble
    lab.site()
    assert "Paris" in ask(client(relay.address)).text


def test_a_run_with_one_end_changes_nothing(lab):
    for name in lab.named:
        assert "changed=0" in lab.site("--limit", name)


def test_taking_the_tunnel_out_removes_both_ends(lab, node, relay):
    lab.unset("tunnel")
    lab.site()
    assert not relay.succeeds("ss -Hltn | grep :4000 || ls /etc/ssh/sshd_config.d | grep sparkfleet")
    assert not node.succeeds("pgrep -u sparkfleet-connector || pgrep haproxy")
