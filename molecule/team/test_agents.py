"""Real clients, set up only from what `sparkfleet clients` prints, against the scripted engine."""

import json
import urllib.request

import pytest

from lab import fleet, programs
from lab.clients import ANN
from lab.common import wait_for
from lab.rig import free_port
from lab.user import PROGRAMS, Lab, execute

TASK = "'Read word.txt, and tell me its word.'"
COMMANDS = {
    "claude-code": f"claude -p {TASK}",
    # Its own sandbox needs privileges that a build machine may lack.
    "codex": f"codex exec --skip-git-repo-check --sandbox danger-full-access {TASK}",
    "opencode": f"opencode run {TASK}",
}


@pytest.fixture(scope="module")
def scripted():
    lab = Lab()
    engine = "python3 -m lab.agent_engine --port 1234 --alias scripted --fake-slots 9"
    lab.hosts[0].sh(f"systemd-run --collect -u scripted --working-directory=/opt {engine}")
    lab.set(models={"scripted": {"engine": "external", "port": 1234}})
    lab.set("lab-gw", routes={"coder": ["scripted"]})
    lab.site()
    yield lab
    lab.hosts[0].sh("systemctl stop scripted")
    lab.restore()


def settings(client):
    return execute(PROGRAMS / "sparkfleet", "clients", "-i", fleet.INVENTORY, client).text


@pytest.mark.parametrize("agent", COMMANDS)
def test_an_agent_completes_a_turn_with_a_tool_call(scripted, tmp_path, agent):
    (tmp_path / "word.txt").write_text("the word is marigold\n")
    printed = settings(agent)
    assert "131072" in printed
    with programs.shell(
        f"{printed}\n{COMMANDS[agent]}", programs.confined(tmp_path, programs.agents(), ANN)
    ) as process:
        try:
            process.wait(180)
        finally:
            process.kill()
    said = (tmp_path / "output").read_text()
    assert (process.returncode, "The file says marigold." in said) == (0, True), said


def test_open_webui_lists_the_models_and_chats(scripted, tmp_path):
    port, admin = free_port(), {"email": "admin@example.org", "password": "only for the lab"}
    own = {"OFFLINE_MODE": "true", "RAG_EMBEDDING_ENGINE": "openai"}
    own |= {f"WEBUI_ADMIN_{name.upper()}": value for name, value in admin.items()}
    environment = programs.confined(tmp_path, programs.open_webui(), ANN) | own | {"DATA_DIR": str(tmp_path)}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(path, body=None, token=""):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode(), headers)
        return json.load(opener.open(request, timeout=60))

    def is_up():
        assert process.poll() is None, (tmp_path / "output").read_text()
        try:
            return call("/health")
        except OSError:
            return False

    script = f"{settings('open-webui')}\nexec open-webui serve --host 127.0.0.1 --port {port}"
    with programs.shell(script, environment) as process:
        try:
            wait_for("Open WebUI", is_up, 300)
            token = call("/api/v1/auths/signin", admin)["token"]
            assert {"coder", "scripted"} <= {each["id"] for each in call("/api/models", token=token)["data"]}
            question = {"model": "coder", "messages": [{"role": "user", "content": "What is the capital of France?"}]}
            assert "Paris" in call("/api/chat/completions", question, token)["choices"][0]["message"]["content"]
        finally:
            process.kill()
