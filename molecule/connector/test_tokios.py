"""Against stand-ins for the vendor's program and service, in front of real llama.cpp."""

import json
import shutil

import pytest

from lab import baseline
from lab.clients import client
from lab.common import APT, SERVICES, SOURCE, STATE, file_sha256, wait_for
from lab.engines import ARCHITECTURE
from lab.standins.tokios.connector import STUBBORN_TOKEN
from lab.standins.tokios.service import CLIENT_KEY, PORT, TOKENS

PROGRAM = SOURCE / "standins/tokios/connector.py"
CONFIG = "/etc/sparkfleet/connector/tokios.json"
UNIT = "sparkfleet-connector"
SERVICE = {
    "server_url": f"ws://{SERVICES}:{PORT}/connector/connect",
    "public_url": f"http://{SERVICES}:{PORT}/v1",
    "client_key": CLIENT_KEY,
    "deployments": {"smol": "smol-public"},
}


@pytest.fixture(autouse=True)
def _watched(lab):
    yield from baseline.watch(lab)


def connect(lab, **changes):
    program = {ARCHITECTURE: {"url": f"{APT}/tokios/connector.py", "sha256": file_sha256(PROGRAM)}}
    lab.unset("tunnel")
    lab.set("lab-01", tokios={**SERVICE, "id": "con_lab", "token": TOKENS[0], "program": program, **changes})


def public_answer():
    through = client(SERVICES, CLIENT_KEY, PORT)
    return through.responses.create(
        model="smol-public", input="What is the capital of France?", temperature=0
    ).output_text


def test_a_download_with_the_wrong_checksum_is_not_installed(lab, node):
    node.sh("rm -f /usr/local/lib/sparkfleet/tokios-connector")
    connect(lab, program={ARCHITECTURE: {"url": f"{APT}/tokios/connector.py", "sha256": "0" * 64}})
    assert "checksum" in lab.site(ok=False)
    assert not node.succeeds("test -e /usr/local/lib/sparkfleet/tokios-connector")


def test_it_answers_through_the_public_url_under_its_own_user_with_no_secret_in_sight(lab, node):
    connect(lab)
    text = lab.site("-vvv", "--diff")
    assert "Register in the Tokios console: the deployment smol-public, for the upstream model smol" in text
    assert "Paris" in public_answer()
    assert node.sh(f"stat -c '%U %a' {CONFIG}; ps -o user:30= -p {node.process_of(UNIT)}").split() == [
        UNIT,
        "400",
        UNIT,
    ]
    assert float(node.sh(f"systemd-analyze security {UNIT} | grep -o 'service: [0-9.]*'").split()[1]) < 3
    secrets = [TOKENS[0], CLIENT_KEY, node.sh("cat /etc/sparkfleet/api-key")]
    assert [secret for secret in secrets if secret in text] == node.exposes(*secrets) == []
    assert lab.site().count("changed=0") == 2


def test_rotating_the_token_restarts_only_the_connector(lab, node):
    connect(lab)
    lab.site()
    connector, server = node.process_of(UNIT), lab.containers()
    connect(lab, token=TOKENS[1])
    lab.site()
    assert (node.process_of(UNIT) != connector, lab.containers()) == (True, server)
    assert "Paris" in public_answer()


@pytest.mark.full
def test_it_follows_the_engines_key_and_port_also_in_a_rollback(lab, node):
    connect(lab, token=TOKENS[1])
    lab.site()
    lab.set(api_key="a-new-key-for-the-engine", overrides={"smol": {"port": 8005, "aliases": ["tiny"]}})
    lab.site()
    assert "Paris" in public_answer()
    assert [each["Model"] for each in json.loads(node.sh(f"cat {CONFIG}"))["Connector"]["Routes"]] == ["smol", "tiny"]
    lab.cli("rollback")
    assert "Paris" in public_answer()
    lab.cli("unhold")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"deployments": {}}, "Register that name in the console"),
        pytest.param({"token": "ct-revokedLongAgo"}, "refused the token ***", marks=pytest.mark.full),
    ],
)
def test_a_connector_that_does_not_work_fails_every_run(lab, changes, message):
    connect(lab, **changes)
    for _ in range(2):
        assert message in lab.site(ok=False)


def test_a_connector_that_retries_for_ever_is_running_and_not_verified(lab):
    connect(lab, token=STUBBORN_TOKEN, client_key=None)
    assert "running, not verified" in lab.site()


@pytest.mark.full
def test_on_a_gateway_it_offers_a_keys_models_and_installs_from_a_file(lab, node):
    node.sh("mkdir -p /usr/local/lib/sparkfleet && echo >> /usr/local/lib/sparkfleet/tokios-connector")
    shutil.copy(PROGRAM, STATE / "tokios connector")
    lab.inventory["all"]["children"]["gateways"] = {"hosts": {"lab-01": {}}}
    connect(
        lab, gateway_key="ann", program={ARCHITECTURE: {"file": "tokios connector", "sha256": file_sha256(PROGRAM)}}
    )
    lab.site()
    assert "Paris" in public_answer()
    assert "key=ann route=/v1/responses" in node.sh("journalctl -u sparkfleet-proxy")
    assert node.infra.file("/usr/local/lib/sparkfleet/tokios-connector").sha256sum == file_sha256(PROGRAM)


@pytest.mark.full
def test_pairing_says_that_a_person_must_approve_and_happens_once(lab, node):
    node.sh("rm -f /run/approved /var/lib/sparkfleet/pairing.json")
    lab.unset("tunnel")
    lab.set("lab-01", tokios={**SERVICE, "pairing_code": "TKS-LAB1-0001", "installer_url": f"{APT}/tokios/install.sh"})
    run = lab.start_site()
    wait_for("the installer", lambda: node.succeeds("grep -q approve /run/sparkfleet/jobs/*.status"))
    assert node.exposes("TKS-LAB1-0001") == []
    node.sh("touch /run/approved")
    text = run.communicate()[0]
    assert (run.returncode, "a person must approve the device" in text) == (0, True), text
    assert "Paris" in public_answer()
    assert "pairing is experimental" in text
    assert node.exposes(TOKENS[2]) == []
    assert lab.site().count("changed=0") == 2
