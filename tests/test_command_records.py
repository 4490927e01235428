"""The commands' records, and what their handlers ask of Ansible."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli import files, gitops, main, measure, playbooks, watch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT


class Loader(yaml.SafeLoader):
    pass


Loader.add_constructor("!unsafe", lambda loader, node: loader.construct_mapping(node, deep=True))


def arguments(parser):
    """Yield each command with its flags and positional arguments."""
    words = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for below in action.choices.values():
                yield from arguments(below)
        else:
            words += action.option_strings or [action.metavar]
    yield parser.prog, words


def test_every_released_command_keeps_its_flags():
    now = dict(arguments(main.parser()))
    for line in (ROOT / "tests/formats/commands.txt").read_text().splitlines():
        command, _, words = line.partition(":")
        assert set(words.split()) <= set(now[command]), command


@pytest.mark.parametrize("command", list(main.commands()), ids=lambda command: command.name)
def test_a_record_can_be_run(command):
    assert [each.name for each in list(main.commands())].count(command.name) == 1
    assert all(each.run or each.playbook for each in command.actions or [command])
    assert not command.playbook or (ROOT / f"playbooks/{command.playbook}.yml").exists()


def test_a_start_imports_nothing_heavy():
    script = f"import sys, {main.__name__} as main; main.parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"ansible", "pydantic", "rich", "tree_sitter"} & set(loaded) == set()


@pytest.fixture
def ansible(monkeypatch):
    """Stands for ansible-playbook. It keeps each call, and ends as its `status` and `outcome` say."""

    def call(command, env, **_):
        _, playbook, _, variables, *words = command
        call.calls.append((Path(playbook).name, yaml.load(Path(variables[1:]).read_text(), Loader), words))
        if call.outcome:
            Path(env["SPARKFLEET_OUTCOME_FILE"]).write_text(json.dumps(call.outcome))
        return call.status

    call.calls, call.status, call.outcome = [], 0, {}
    monkeypatch.setattr(playbooks.subprocess, "call", call)
    return call


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("deploy --locked --check -K", ("site.yml", {"plan_locked": True}, ["-K", "--check", "--diff"])),
        ("ask {{x}} --model m -l a", ("ask.yml", {"ask_prompt": "{{x}}", "ask_model": "m"}, ["--limit", "a"])),
        ("logs -n 5 --failed -i a,", ("logs.yml", {"logs_lines": 5, "logs_failed": True}, ["-i", "a,"])),
        ("upgrade --what models -e a=1", ("upgrade.yml", {"plan_upgrade": ["models"]}, ["-e", "a=1"])),
        ("status --json --vault-id x", ("status.yml", {}, ["--vault-id", "x"])),
        ("uninstall --yes", ("uninstall.yml", {}, [])),
        ("tune a m", ("tune.yml", {"plan_options": '{"model": "m"}'}, ["--limit", "a"])),
    ],
)
def test_a_command_gives_its_playbook_its_variables_and_flags(ansible, typed, expected):
    assert main.main(typed.split()) == 0
    assert ansible.calls == [expected]


@pytest.mark.parametrize(
    ("ansibles", "outcome", "ours"), [(2, {}, 1), (4, {}, 1), (1, {}, 2), (5, {}, 2), (2, {"bad_input": True}, 2)]
)
def test_the_exit_status_tells_bad_input_from_a_failure(ansible, ansibles, outcome, ours):
    ansible.status, ansible.outcome = ansibles, outcome
    assert main.main(["deploy"]) == ours


def test_uninstall_does_nothing_unconfirmed(ansible):
    assert (main.main(["uninstall"]), ansible.calls) == (2, [])


def test_the_controller_deploys_with_its_own_login(ansible, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gitops._launch("deploy", tmp_path, "a,", plan_locked=True, limit="a", skip_tags="x")
    ((playbook, variables, words),) = ansible.calls
    assert (playbook, variables, words[4:]) == ("site.yml", {"plan_locked": True}, ["--limit", "a", "--skip-tags", "x"])
    assert "ansible_ssh_private_key_file" in json.loads(words[3])


@given(st.text() | st.sampled_from(["no", "42", "1.5", "null", "2026-01-01", "{{ 1 + 1 }}"]))
def test_a_question_stays_text_for_ansible(text):
    from ansible.parsing.dataloader import DataLoader
    from ansible.template import is_trusted_as_template, trust_as_template

    found = DataLoader().load(trust_as_template(playbooks._variables_file({"q": text, "n": 1})))
    assert found == {"q": text, "n": 1}
    assert not is_trusted_as_template(found["q"])


def test_plan_says_so_if_it_could_not_look_at_the_hosts(ansible, tmp_path, capsys, monkeypatch):
    from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import pins

    monkeypatch.setattr(pins, "complete", lambda *_: None)
    ansible.status = 250
    (tmp_path / "hosts.yml").write_text("all: {hosts: {one: {sparkfleet_models: {m: {model: org/model}}}}}")
    assert main.main(["plan", "-i", str(tmp_path / "hosts.yml")]) == 0
    assert "warning: no host was looked at" in capsys.readouterr().out


@pytest.mark.parametrize("words", [["-e", "k=hush"], ["--extra", "k=hush"], ["-Ke", "k=hush"], ["--extra-vars=k=hush"]])
def test_a_report_never_has_an_extra_variable(words):
    options = main.parser().parse_args(["bench", *words, "--cached"])
    shown = measure.typed_command(["bench", *words, "--cached"], options.extra_vars)
    assert "hush" not in shown
    assert shown.endswith("--cached")


def test_the_live_view_has_rates_from_the_look_before():
    def look(generated):
        activity = {"running": 2, "waiting": 1, "generated": generated}
        model = {"release": "r", "health": "healthy", "restarts": 0, "drift": "", "activity": activity}
        lost = {"state": "lost", "models": {}, "drift": [], "why": "no route"}
        return {"a": {"state": "up", "models": {"m": model}, "drift": []}, "b": lost}

    up, lost = (" ".join(line.split()) for line in watch.view(look(150), look(100), 2).splitlines()[2:])
    assert (up, lost) == ("a m r healthy 2 + 1 25.0 0", "b (lost) no route")


def test_a_users_file_keeps_its_link_mode_and_line_endings(tmp_path):
    (real := tmp_path / "real").touch(0o640)
    (link := tmp_path / "link").symlink_to(real)
    files.replace(link, "a\n", "utf-8-sig", "\r\n")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"\xef\xbb\xbfa\r\n", 0o640)
    before = os.umask(0o077)
    try:
        files.replace(tmp_path / "new/file", "")
    finally:
        os.umask(before)
    assert (tmp_path / "new/file").stat().st_mode & 0o777 == 0o600
