import shutil
import ssl

import openai
import pytest

from lab import baseline, fleet
from lab.clients import ANN, ask, client, steady_load
from lab.common import STATE, run, wait_for
from lab.user import PROGRAMS, execute

BOB = "sk-labOnlyKeyOfBob0123456789"


@pytest.fixture(autouse=True)
def _watched(lab):
    yield from baseline.watch(lab)


@pytest.fixture
def converged(lab):
    baseline.restore(lab)


@pytest.fixture
def gateway(lab):
    return lab.named["lab-gw"]


def replicas(gateway):
    answers = [ask(client(gateway.address), f"Say {number}.", max_tokens=1) for number in range(16)]
    assert not troubles(answers)
    return {each.replica for each in answers}


def troubles(answers):
    return [each for each in answers if each.trouble]


@pytest.mark.usefixtures("converged")
def test_one_url_streams_from_both_replicas(gateway):
    answer = ask(client(gateway.address))
    assert ("Paris" in answer.text, answer.pieces > 3, answer.trouble) == (True, True, "")
    assert replicas(gateway) == {"lab-01", "lab-02"}
    assert "Paris" in ask(client(gateway.address), user="x" * (8 << 20)).text
    assert "key=ann route=/v1/chat/completions model=smol replica=lab-0" in gateway.sh("journalctl -u sparkfleet-proxy")


@pytest.mark.usefixtures("converged")
def test_no_version_of_haproxy_warns_of_its_configuration(lab):
    said = [host.sh("haproxy -c -f /etc/sparkfleet/proxy/haproxy.cfg 2>&1") for host in lab.named.values()]
    assert [text for text in said if "WARNING" in text] == []


@pytest.mark.usefixtures("converged")
def test_the_other_routes_reach_real_llamacpp(gateway):
    through, question = client(gateway.address), "What is the capital of France?"
    assert through.completions.create(model="smol", prompt="One, two,", max_tokens=3).choices[0].text
    assert "Paris" in through.responses.create(model="smol", input=question, temperature=0).output_text
    body = {"max_tokens": 20, "temperature": 0, "messages": [{"role": "user", "content": question}], "model": "smol"}
    assert "Paris" in through.post("/messages", body=body, cast_to=object)["content"][0]["text"]


@pytest.mark.usefixtures("converged")
def test_a_gateway_gets_no_docker_and_a_run_with_no_change_prints_its_url(lab, gateway):
    text = lab.site()
    assert text.count("changed=0") == 3
    assert "Lock the first host" not in text
    assert f"offers smol at http://{gateway.address}:4000/v1" in text
    assert "plain HTTP on all its addresses" in text
    assert not gateway.succeeds("command -v dockerd || systemctl is-active haproxy")


@pytest.mark.full
@pytest.mark.usefixtures("converged")
def test_a_rollout_and_a_failed_rollout_lose_no_request(lab, gateway):
    before = lab.containers()
    with steady_load(client(gateway.address)) as answers:
        lab.override(args={"ctx-size": 1024})
        lab.site()
        assert not set(lab.containers()) & set(before)
        lab.break_template()
        assert "is back, and verified" in lab.site(ok=False)
        lab.restore()
        lab.site()
    assert troubles(answers) == []
    assert {each.replica for each in answers} == {"lab-01", "lab-02"}


@pytest.mark.usefixtures("converged")
def test_keys_and_routes_change_under_load_and_no_secret_shows(lab, gateway, tmp_path):
    (tmp_path / "password").write_text("only for the lab")
    vault = ["--vault-password-file", str(tmp_path / "password")]
    try:
        with steady_load(client(gateway.address)) as answers:
            made = execute(PROGRAMS / "sparkfleet", "key", "add", "cy", "-i", fleet.INVENTORY, *vault).text
            (key,) = [word for word in made.split() if word.startswith("sk-")]
            lab.set("lab-gw", gateway_keys={"ann": ANN, "bob": {"key": BOB, "models": ["other"]}})
            lab.set("lab-02", models={"smol": lab.entry, "other": {**lab.entry, "port": 8001}})
            text = lab.site("-vvv", "--diff", *vault)
            assert "+key cy may use other, smol" in text
            assert "Paris" in ask(client(gateway.address, key)).text
            assert "Paris" in ask(client(gateway.address, BOB), model="other").text
            assert "PermissionDeniedError" in ask(client(gateway.address, BOB)).trouble
            assert [model.id for model in client(gateway.address, BOB).models.list()] == ["other"]
            execute(PROGRAMS / "sparkfleet", "key", "revoke", "cy", "-i", fleet.INVENTORY, *vault)
            lab.cli("publish")
            assert "AuthenticationError" in ask(client(gateway.address, key)).trouble
    finally:
        shutil.rmtree(STATE / "group_vars")
    assert troubles(answers) == []
    secrets = [ANN, BOB, key, "PRIVATE KEY", *(host.sh("cat /etc/sparkfleet/api-key") for host in lab.hosts)]
    assert [secret for secret in secrets if secret in text] == []
    assert [host.exposes(*secrets[:3], *secrets[4:]) for host in lab.named.values()] == [[], [], []]


@pytest.mark.full
def test_a_run_with_a_limit_leaves_the_other_hosts_routes(lab, gateway):
    lab.set("lab-02", models={"smol": lab.entry, "other": {**lab.entry, "port": 8001}})
    lab.site()
    del lab.places["lab-02"]["sparkfleet_models"]
    lab.set("lab-01", overrides={"smol": {"aliases": ["tiny"]}})
    lab.site("--limit", "lab-01,lab-gw")
    assert ask(client(gateway.address), model="tiny").replica == "lab-01"
    assert ask(client(gateway.address), model="other").replica == "lab-02"
    assert replicas(gateway) == {"lab-01", "lab-02"}
    lab.restore()
    baseline.mark_changed()
    baseline.restore(lab)
    assert [model.id for model in client(gateway.address).models.list()] == ["smol"]


@pytest.mark.parametrize("what", ["engine", pytest.param("host", marks=pytest.mark.full)])
@pytest.mark.usefixtures("converged")
def test_when_a_replica_is_killed_only_its_own_streams_fail(lab, gateway, what):
    victim = lab.hosts[1]
    wait_for("both replicas", lambda: len(replicas(gateway)) == 2)
    with steady_load(client(gateway.address)) as answers:
        victim.sh("docker kill sparkfleet-smol") if what == "engine" else fleet.container(victim.name).kill()
    fleet.container(victim.name).start()
    assert len(troubles(answers)) <= 3
    assert {each.replica for each in troubles(answers)} <= {victim.name}
    wait_for("it to return by itself", lambda: len(replicas(gateway)) == 2)


@pytest.mark.full
@pytest.mark.usefixtures("converged")
def test_a_hand_edit_is_repaired_and_a_closed_firewall_is_named(lab, node, gateway):
    gateway.sh("echo nonsense >> /etc/sparkfleet/proxy/haproxy.cfg && systemctl stop sparkfleet-proxy")
    node.sh("iptables -I INPUT -p tcp --dport 4001 -j REJECT")
    try:
        assert f"cannot reach smol on lab-01 at {node.address} port 4001" in lab.site(ok=False)
    finally:
        node.sh("iptables -D INPUT -p tcp --dport 4001 -j REJECT")
    lab.site()
    assert replicas(gateway) == {"lab-01", "lab-02"}


def test_a_single_host_opens_to_the_lan_with_the_users_certificate(lab, node, gateway):
    names = ["-subj", "/CN=lab", "-addext", f"subjectAltName=IP:{node.address}"]
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        *names,
        "-keyout",
        "k.pem",
        "-out",
        "c.pem",
        cwd=STATE,
    )
    del lab.inventory["all"]["children"]["gateways"]
    lab.set("lab-01", open_to_lan=True, gateway_certificate="c.pem", gateway_certificate_key="k.pem")
    text = lab.site("-vvv", "--diff")
    assert f"https://{node.address}:4000/v1" in text
    assert (line := (STATE / "k.pem").read_text().splitlines()[2]) not in text
    assert node.exposes(line) == []
    trust = ssl.create_default_context(cafile=STATE / "c.pem")
    assert "Paris" in ask(client(node.address, ca=trust)).text
    with pytest.raises(openai.AuthenticationError):
        client(node.address, BOB, ca=trust).models.list()
    assert [host.sh("ss -Hltn sport = :4001") for host in lab.hosts] == ["", ""]
    assert not lab.hosts[1].succeeds("pgrep haproxy || test -e /etc/sparkfleet/proxy")


@pytest.mark.usefixtures("converged")
def test_uninstall_takes_the_proxy_away(lab, gateway):
    baseline.mark_changed()
    lab.cli("uninstall", "--yes", "--limit", "lab-gw")
    assert not gateway.succeeds("pgrep haproxy || ls /etc/systemd/system | grep sparkfleet || ls /run/sparkfleet-*")
