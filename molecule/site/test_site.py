import re

import pytest

from lab.common import REGISTRY, STATE, wait_for
from lab.user import PROGRAMS, UNIT, execute

pytestmark = pytest.mark.usefixtures("deployed")


def test_a_second_run_keeps_the_containers_and_its_curl_line_works(lab, node):
    before = lab.containers()
    text = lab.site()
    assert text.count("changed=0") == 2
    assert lab.containers() == before
    assert re.search(
        r"lab-02 +smol +http://127.0.0.1:8000/v1 +\w{12} +\S+fake:nightly@\w+ +5 passed +\d+ ms +\d+", text
    )
    assert "Paris" in node.sh(re.search(r"sudo curl .*", text)[0])


def test_check_diff_limit_and_tags_change_only_what_they_say(lab):
    before = lab.containers()
    lab.override(args={"ctx-size": 512})
    text = lab.site("--check", "--diff")
    assert "+  --ctx-size 512" in text
    assert "would restart" in text
    assert "not switched" in lab.site("--tags", "stage")
    assert lab.containers() == before
    lab.site("--limit", "lab-02")
    assert [old == new for old, new in zip(before, lab.containers(), strict=True)] == [True, False]


def test_changing_one_hosts_argument_restarts_that_server_alone(lab):
    before = lab.containers()
    lab.override("lab-02", args={"ctx-size": 256})
    lab.site()
    assert [old == new for old, new in zip(before, lab.containers(), strict=True)] == [True, False]


def test_changing_a_check_restarts_nothing(lab):
    before = lab.containers()
    lab.override(checks={"tokyo": {"prompt": "What is the capital of Japan?", "expect": "tokyo"}})
    assert lab.site().count("6 passed") == 2
    lab.override(checks={"tokyo": {"prompt": "What is the capital of Japan?", "expect": "Kyoto"}})
    assert "the check tokyo failed" in lab.site(ok=False)
    assert lab.containers() == before


def test_a_rebooted_host_answers_unaided(node):
    node.reboot()
    wait_for("an answer", lambda: "Paris" in node.answer())


def test_a_stopped_service_is_repaired(lab, node):
    node.sh(f"systemctl disable --now {UNIT}")
    assert "repaired" in lab.site()
    assert "Paris" in node.answer()
    assert node.infra.service(UNIT).is_enabled


def test_the_last_healthy_replica_is_not_taken_down(lab, node):
    before = node.container()["Id"]
    lab.hosts[1].sh(f"systemctl stop {UNIT}")
    lab.override(args={"ctx-size": 128})
    assert "it has the last healthy replica of smol, as lab-02" in lab.site("--limit", "lab-01", ok=False)
    assert node.container()["Id"] == before
    assert "Order: lab-02; then lab-01" in lab.site()


def test_someone_elses_server_on_the_port_is_named_and_left_alone(lab, node):
    node.sh(f"docker run -d --init --network host --name my-own {REGISTRY}/lab/fake:nightly --port 8005")
    wait_for("their server", lambda: node.succeeds("curl -sf http://127.0.0.1:8005/health"))
    lab.override(port=8005)
    text = lab.site(ok=False)
    assert re.search(r"port 8005 is held by llama-server \(process \d+\) in the container my-own", text)
    assert node.succeeds("curl -sf http://127.0.0.1:8005/health && docker rm -f my-own")


def test_a_failed_first_deployment_explains_itself_and_leaves_nothing_looping(lab, node):
    broken = {**lab.entry, "port": 8001, "args": {"fake-fault": "no-start"}}
    lab.set("lab-01", models={"smol": lab.entry, "second": broken})
    text = lab.site(ok=False)
    assert "Log: ValueError: No available memory for the cache blocks." in text
    assert f'sparkfleet_overrides: {{"second": {{image: "{REGISTRY}/lab/fake:latest"}}}}' in text
    assert node.sh("systemctl show sparkfleet-server@second -P ActiveState") == "inactive"
    assert node.sh("docker ps -a --format '{{.Names}}'") == "sparkfleet-smol"


def test_replacing_one_model_with_another_is_undone_too(lab, node):
    lab.set("lab-01", models={"other": {**lab.entry, "args": {"fake-fault": "garbage"}}})
    assert "The last good release of smol is back, and verified." in lab.site(ok=False)
    assert "Paris" in node.answer()


def test_a_model_that_dies_while_the_next_one_starts_undoes_both(lab, node):
    before = node.state()["last_good"]
    second = {**lab.entry, "port": 8001, "args": {"fake-start-seconds": 4}}
    lab.set("lab-01", models={"smol": {**lab.entry, "args": {"fake-life-seconds": 3}}, "second": second})
    assert "smol: the engine exited with status 0" in lab.site(ok=False)
    assert node.state()["last_good"] == before


def test_a_new_model_whose_start_kills_an_unchanged_one_is_undone(lab, node):
    before = node.state()["last_good"]
    lab.set("lab-01", models={"smol": lab.entry, "big": {**lab.entry, "port": 8001, "args": {"fake-start-seconds": 3}}})
    run = lab.start_site()
    wait_for("its start", lambda: node.succeeds("docker inspect sparkfleet-big"))
    node.sh("docker kill sparkfleet-smol")
    assert "big: smol, which was serving on the same host, ended" in run.communicate()[0]
    assert node.state()["last_good"] == before
    assert "Paris" in node.answer()


def test_vaulted_secrets_reach_the_engine_and_show_nowhere(lab, node):
    (STATE / "password").write_text("for the lab")
    vault = ["--vault-password-file", str(STATE / "password")]
    (STATE / "secrets.yml").write_text("{my_key: sk-very-secret-1, my_value: very-secret-2}")
    execute(PROGRAMS / "ansible-vault", "encrypt", *vault, STATE / "secrets.yml")
    lab.set(api_key="{{ my_key }}", overrides={"smol": {"env": {"PLAIN_NAME": "{{ my_value }}"}}})
    options = [*vault, "-e", f"@{STATE}/secrets.yml"]
    shown = lab.site("-vvv", "--diff", *options) + lab.cli("plan", *options)
    shown += node.sh("ps axww; journalctl; cat /etc/systemd/system/sparkfleet*")
    assert "very-secret" not in shown
    assert node.sh("sparkfleet-host key smol; docker exec sparkfleet-smol printenv PLAIN_NAME").split() == [
        "sk-very-secret-1",
        "very-secret-2",
    ]
    assert (
        node.sh("grep -rl very-secret /etc /run/sparkfleet /var/lib/sparkfleet | xargs stat -c %a | sort -u") == "600"
    )
