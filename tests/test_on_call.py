"""What the commands tell whoever is on call, and where a rollback goes."""

import json
import os
import shlex
import subprocess
import sys

import pytest
import tomllib
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract import changes
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.state import Event, empty_state
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.base.records import Records
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli import fleet_folder, main
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.flags import Flags
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.diagnose import diagnose
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput, Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import (
    advice,
    outages,
    readings,
    rollback,
    status_view,
    supply,
)
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.documents import IDLE
from hypothesis import given
from hypothesis import strategies as st

from lab.user import PROGRAMS, execute
from tests import test_gitops
from tests.simulation.fleet import Fleet, release, shared
from tests.support import PLAIN, QWEN, ROOT, access, begun, facts, pinned, plan, rendered

A, B = release("m", 1), release("m", 2)
MARK = {"by": "ann@desk", "at": "noon"}


def server(whole=A, **changed):
    usual = {"health": "healthy", "why": "", "is_restarting": False, "enabled": True, "swapped": False, "restarts": 0}
    return {"release": whole, **usual, "withheld": False, "incident": None, "retry_at": 0, **changed}


def host(running=None, state=(), **changed):
    running = running or server()
    whole = empty_state() | {"rollout": {"run": "1", "time": 1}, **dict(state)}
    return facts(servers={running["release"]["name"]: running}, state=whole, **changed)


def rolled_back(fleet, to=""):
    findings = Findings()
    found = rollback.choose(fleet, to, findings)
    return {name: [each["id"] for each in own["releases"]] for name, own in found.items() if own["switch"]}, findings


def test_a_rollback_does_not_return_to_what_a_rollback_left_unless_it_is_named():
    fleet = {"a": host(previous=[B], state={"is_rolled_back": True})}
    targets, findings = rolled_back(fleet)
    assert (targets, findings.failed, f"--to {B['id']}" in findings.text()) == ({}, True, True)
    assert rolled_back(fleet, B["id"])[0] == {"a": [B["id"]]}
    assert f"They have: {B['id']} (m)" in rolled_back(fleet, "other")[1].text()


def test_a_named_release_takes_every_rank_of_its_model():
    fleet = {
        name: host(server(shared(B, rank)), ways_back=[shared(A, rank)]) for rank, name in enumerate(("one", "two"))
    }
    assert rolled_back(fleet, shared(A, 0)["id"])[0] == {"one": ["m1-none-rank0"], "two": ["m1-none-rank1"]}


def test_after_a_rollback_the_host_names_the_commit_of_what_it_runs(simulated_paths):
    fleet = Fleet()
    for number, (whole, commit) in enumerate([(A, "good"), (B, "bad")]):
        fleet.switch(whole, rollout={"run": commit, "time": number, "commit": commit})
    assert not fleet.state()["is_rolled_back"]
    fleet.switch({"id": A["id"]}, hold=True, event=Event.ROLLED_BACK, rollout={"run": "3", "time": 3, "commit": "bad"})
    records = Records(fleet.host.observer)
    assert (fleet.state()["rollout"]["commit"], fleet.state()["is_rolled_back"]) == ("good", True)
    assert records.ends_with_rollback()
    assert records.history(1)[0]["changes"] == ["m: the image: sha256:2 -> sha256:1"]


@pytest.mark.parametrize(("earlier", "published"), [(B, []), ({**B, "aliases": ["old"]}, ["a"])])
def test_a_rollback_publishes_only_the_hosts_own_names_and_only_if_those_change(tmp_path, earlier, published):
    models = {"never": {**PLAIN, "port": 8001}, "broken": {"recipe": "no-such", "port": 8002}}
    own = {"models": models, "open_to_lan": True, "gateway_keys": {"ann": "sk-0123456789abcdefghijklmnop"}}
    run = begun(tmp_path, arguments={"mode": "rollback"}, a=own)
    run.facts["a"] = host(access=access(certificate="its own"))
    run.work["a"] = {**IDLE, "releases": [earlier], "switch": True}
    assert rollback.route(run, Findings()) == published
    assert not published or run.network.read()["a"]["names"] == ["m", "old"]


def test_the_controller_says_that_a_hold_blocked_a_push_and_catches_up_later(tmp_path):
    fleet = test_gitops.Fleet(tmp_path)
    fleet.push()
    assert fleet.look((0, {"blocked": {"a": "a: it was held"}})) == (["deploy"], ["held back"])
    assert fleet.look(test_gitops.seen(a={"state": "held", "drift": ["old"]})) == (["status"], ["drift"])
    assert fleet.look(test_gitops.seen(a={"drift": ["old"]}), test_gitops.GOOD)[0] == ["status", "deploy a"]


def with_timer(is_active, **seen):
    found = host(controller={"commit": "abcdef123", "outcome": "good", "why": "", "trouble": "", **seen})
    found["units"]["sparkfleet-gitops.timer"] = {"exists": True, "enabled": True, "active": is_active}
    return found


def with_published(service):
    found = host()
    found["access"]["bundles"][service]["version"] = "1"
    return found


QUARANTINED = {"quarantine": {"x1": {"model": "m", "at": "2026-12-29 03:00:00 UTC", "why": "garbage"}}}


@pytest.mark.parametrize(
    ("found", "what", "command", "is_fault"),
    [
        (with_timer(False), "timer is stopped", "sparkfleet controller", True),
        (with_timer(True, outcome="refused", why="it is not signed"), "refused the commit abcdef1", "git fetch", True),
        (with_timer(True, outcome="bad", why="garbage"), "not deployed: garbage", "git pull && git revert", True),
        (with_timer(True, trouble="cannot fetch"), "keeps trying: cannot fetch", "ssh -t one", True),
        (with_published("connector"), "its connector is stopped", "sparkfleet publish", True),
        (host(state=QUARANTINED), "m x1 is quarantined", "sparkfleet diagnose one", False),
        (host(state={"hold": MARK}), "held since the rollback by ann@desk", "sparkfleet unhold", False),
        (
            host(server(health="down"), {"stopped": {**MARK, "reason": "fan"}}),
            "noon (fan)",
            "sparkfleet start one",
            False,
        ),
        (host(server(health="down", is_restarting=True)), "m is restarting", "sparkfleet diagnose one", False),
        (host(server(shared(A, 0), health="down")), "m is down", "sparkfleet start one two", True),
        (host(server(health="down"), docker={"version": ""}), "Docker is stopped", "sparkfleet deploy one", True),
        (host(server(health="down"), free=0), "is full", "sparkfleet prune one", True),
    ],
)
def test_each_trouble_is_named_once_with_a_command_that_exists(found, what, command, is_fault):
    (said,) = advice.of_host(plan(PLAIN)[0], found)
    assert (what in said["what"], said["command"].startswith(command), said["is_fault"]) == (True, True, is_fault)
    if command.startswith("sparkfleet"):
        main.parser().parse_args(shlex.split(said["command"])[1:])


def test_a_quarantine_from_before_the_latest_rollout_is_no_news():
    assert advice.of_host(plan(PLAIN)[0], host(state={**QUARANTINED, "rollout": {"run": "2", "time": 2e9}})) == []


@given(st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1))
def test_an_advised_command_reaches_the_same_inventory_and_shows_no_extra_variable(path):
    flags = Flags([path], ["key=hush"], limit="a", ask_become_pass=True)
    assert shlex.split(flags.for_advice()) == ["-i", path, "-K"]


def test_status_fits_100_columns_with_long_names():
    probation = {"served_seconds": 7200, "hours": 12, "failures": 1}
    model = {"release": "0" * 12, "health": "healthy", "is_restarting": False, "restarts": 1, "probation": probation}
    model |= {"on_demand": True, "start_seconds": 283}
    troubles = [advice.fault("word " * 60, "start")]
    one = {"state": "held", "commit": "abcdef1-dirty", "services": {"gateway": "stopped"}, "advice": troubles}
    text = status_view.render(
        {"hosts": {"spark-01.lab.example.org": {**one, "models": {"qwen3-coder-next-80b": model}}}}
    )
    assert max(map(len, text.splitlines())) <= 100
    assert text.endswith("\n  Next: sparkfleet start")


@pytest.mark.parametrize(("other", "is_lost"), [("healthy", False), ("down", True)])
def test_a_stop_knows_when_it_takes_the_last_replica(tmp_path, other, is_lost):
    run = begun(tmp_path, "a", "b")
    run.fleet["hosts"] = ["a"]
    run.see("a", host())
    run.see("b", host(server(health=other)))
    assert (outages.bystanders(run), bool(outages.of_stop(run))) == (["b"], is_lost)


def test_the_cache_keeps_only_the_pins_that_the_inventory_uses(tmp_path):
    lock = pinned()
    lock.models["org/model@main"].files = []
    assert supply.pinned(begun(tmp_path, "a"), lock)["hashes"] == []
    assert supply.pinned(begun(tmp_path, a={"models": {"m": {"recipe": "no-such"}}}), lock)["hashes"]


def test_before_a_download_the_cache_also_keeps_the_image_that_is_being_left():
    assert supply.with_running({"digests": [], "hashes": []}, {"a": host()})["digests"] == [A["image"]["digest"]]


def test_a_change_shows_both_values_and_no_secret():
    new = rendered({**QWEN, "args": {"max-model-len": 4096}, "env": {"A": "b"}}, api_key="a-very-secret-key-0123456")
    text = "\n".join(changes.of_sets({"m": rendered(QWEN), "gone": A}, {"m": new}))
    assert all(each in text for each in ("gone: removed", "-> 4096", "m: env A: unset -> b", "or key: changed"))
    assert "secret" not in text


def test_history_is_in_time_order_across_hosts():
    def at(*times):
        return {"entries": [{"at": each, "event": "deployed", "by": "ann", "detail": ""} for each in times]}

    assert [each["host"] for each in readings.in_time_order({"a": at("1", "3"), "b": at("2")})] == ["a", "b", "a"]


def test_a_mistyped_model_is_an_error():
    with pytest.raises(BadInput, match=r"Did you mean smol\?"):
        readings.require_model("smoll", {"a": {"models": ["smol"]}, "gateway": {"models": []}})


@pytest.mark.parametrize(("typed", "sent"), [("1h", "-1h"), ("2026-12-29T03:00", "2026-12-29 03:00 UTC"), ("", "")])
def test_since(typed, sent):
    assert readings.since(typed) == sent


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: '/t.jinja'", "finds no file at /t.jinja"),
        ("the engine exited with status 137 while it started", "killed from outside"),
    ],
)
def test_diagnose_reads_our_own_logs(line, cause):
    timed = f"2026-12-29T03:00:00+00:00 sparkfleet-smol[7]: {line}"
    for texts in ({"smol (failed release abc)": line, "smol": "ready"}, {"smol": timed}):
        found = diagnose(readings.titled("lab-01", {"texts": texts}))
        assert (cause in found.cause, "another image" in found.advice) == (True, False)


def every_command():
    return [each for command in list(main.commands()) for each in (command, *command.actions)]


@pytest.mark.parametrize("command", every_command(), ids=lambda command: command.name)
def test_each_example_parses(command):
    assert command.example
    for part in command.example.partition("#")[0].split("&&"):
        if part.strip().startswith("sparkfleet "):
            main.parser().parse_args(shlex.split(part)[1:])


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("deploy -t stag", "Did you mean stage?"),
        ("stauts", "Did you mean status?"),
        ("deploy --chek", "Did you mean --check?"),
        ("stop a -l b", "not both"),
    ],
)
def test_a_typo_gets_a_suggestion(capsys, typed, said):
    assert main.main(typed.split()) == 2
    assert said in capsys.readouterr().err


def test_hosts_can_stand_anywhere():
    assert main._parse(["logs", "a", "-n", "5", "b"]).limit == "a,b"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A fleet whose hosts are never contacted."""
    found = tmp_path_factory.mktemp("on-call") / "fleet"
    main.main(["init", str(found)])
    return found


def sparkfleet(*words, cwd, **env):
    return execute(PROGRAMS / "sparkfleet", *words, cwd=cwd, ok=None, **env)


def test_the_fleet_is_found_from_inside_it_and_missed_outside(folder):
    assert "spark-01: qwen36-35b" in sparkfleet("plan", "--offline", cwd=folder / ".github/workflows").text
    outside = sparkfleet("history", cwd=folder.parent)
    assert (outside.status, outside.text) == (2, f"error: {fleet_folder.NO_FLEET}\n")


def test_a_missing_vault_password_gets_the_same_message_from_a_playbook(tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_text("$ANSIBLE_VAULT;1.1;AES256\n3031\n")
    (tmp_path / "hosts.yml").write_text("all: {hosts: {one: {ansible_connection: local}}}")
    said = [sparkfleet(*words, "-i", "hosts.yml", cwd=tmp_path) for words in (["plan", "--offline"], ["history"])]
    assert (said[0].text, said[1].status) == (said[1].text, 2)
    assert "--ask-vault-pass" in said[1].text


def test_braces_for_the_engine_get_the_model_the_key_and_a_hint(tmp_path):
    entry = {"model": "org/model", "args": {"seed": 1, "chat-template": "{{ messages }}"}}
    (tmp_path / "hosts.yml").write_text(json.dumps({"all": {"hosts": {"one": {"sparkfleet_models": {"m": entry}}}}}))
    text = sparkfleet("plan", "--offline", "-i", "hosts.yml", cwd=tmp_path).text
    assert "one: m: sparkfleet_models.m.args.chat-template cannot be read" in text
    assert "chat-template: !unsafe" in text


@pytest.mark.parametrize(("line", "offered"), [("logs sp", {"spark-01", "sparks"}), ("logs --model q", {"qwen36-35b"})])
def test_bash_completes_hosts_and_models(folder, line, offered):
    typed = f"sparkfleet {line}"
    script = f"""eval "$(sparkfleet completion bash)"; COMP_LINE='{typed}' COMP_POINT={len(typed)} COMP_TYPE=9
    _python_argcomplete sparkfleet 2>/dev/null; echo "${{COMPREPLY[@]}}" """
    done = execute("bash", "-c", script, cwd=folder / "inventory", PATH=f"{PROGRAMS}:{os.environ['PATH']}")
    assert set(done.text.split()) == offered


def test_beside_a_plain_ansible_the_missing_libraries_are_named():
    script = (
        "import sys; sys.modules['pydantic'] = None; import ansible_collections.sparkfleet.kit.plugins.plugin_utils"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "lacks pydantic. Run: " in said
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set((ROOT / "meta/requirements.txt").read_text().split()) <= set(needed)
