"""Inventories as people type them."""

import shutil
from types import SimpleNamespace

import pytest
import yaml
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import sources, variables
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.lockfile import Lock
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.reading import keys_left_empty
from hypothesis import given
from hypothesis import strategies as st

from lab.user import PROGRAMS, execute
from tests.support import PLAIN, ROOT, plan

HOSTS = """\
sparks:
  hosts:
    one:
  vars:
    sparkfleet_hardware: dgx-spark
    sparkfleet_models:
      q:
        model: org/model
        args:
          gpu-memory-utilization: 0.3
"""
MISINDENTED = HOSTS.replace("        args", "       args")


def sparkfleet_plan(inventory, ok=True):
    return execute(PROGRAMS / "sparkfleet", "plan", "--offline", "-i", inventory, ok=ok, cwd=inventory.parent)


def test_the_command_and_the_playbook_give_one_message_for_a_syntax_error(tmp_path):
    (file := tmp_path / "hosts.yml").write_text(MISINDENTED)
    command = sparkfleet_plan(file, ok=False)
    playbook = execute(PROGRAMS / "ansible-playbook", "-i", file, "site.yml", ok=False)
    for done in (command, playbook):
        (line,) = done.text.strip().splitlines()
        assert f"{file}, line 9: it is not valid YAML" in line
    assert command.status == 2


def test_an_offline_plan_misses_a_hook_file(tmp_path):
    (file := tmp_path / "hosts.yml").write_text(HOSTS + "    sparkfleet_hooks: {after_switch: tell.yml}\n")
    assert (
        f"sparkfleet_hooks.after_switch: there is no file {tmp_path}/tell.yml" in sparkfleet_plan(file, ok=False).text
    )


def test_a_mistake_in_an_ini_file_has_its_line(tmp_path):
    (file := tmp_path / "hosts").write_text("[sparks]\none\ntwo dgx-spark\n")
    (line,) = sparkfleet_plan(file, ok=False).text.strip().splitlines()
    assert f"{file}, line 3: " in line


def test_yaml_is_read_under_any_name_and_variables_that_ansible_skips_are_named(tmp_path):
    (tmp_path / "hosts.YML").write_text(HOSTS.replace("0.3", '"{{ 0.1 + 0.25 }}"'))
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.YML").write_text("sparkfleet_batch_size: 2")
    text = sparkfleet_plan(tmp_path / "hosts.YML", ok=False).text
    assert "--gpu-memory-utilization 0.35" in text
    assert [line for line in text.splitlines() if line.startswith(("error", "[WARNING"))] == [
        f"error: Ansible does not read {tmp_path}/group_vars/all.YML. Rename it to all.yml."
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HOSTS.replace("        args", "\targs"), "line 9: it is not valid YAML"),
        (HOSTS.replace("model: ", 'model: "'), "from line 8 to there"),
        (HOSTS.replace("0.3", "{{ share }}"), "line 10: it is not valid YAML (found unhashable key). Put a value"),
        (HOSTS.replace("sparks:", "sparks"), "line 2: it is not valid YAML"),
        (HOSTS.replace("model: ", "model:\xa0"), "line 8: it has a no-break space"),
    ],
    ids=["tab", "quote", "template", "colon", "space"],
)
def test_a_syntax_error_is_placed(tmp_path, text, message):
    (file := tmp_path / "all.yml").write_text(text)
    assert sources.form_of(str(file), DataLoader()) == "yaml"
    with pytest.raises(AnsibleError) as raised:
        DataLoader().load_from_file(str(file))
    assert message in sources.explain(raised.value, "the folder")
    assert sources.explain(raised.value, "the folder").startswith(f"{file}, line ")


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ('# note: mine\none:2222 note="a: b"\n[sparks:vars]\nsparkfleet_models={"q": {}}\n', "ini"),
        ("fe80::1\n", "ini"),
        ('\ufeff{"all": {}}', "yaml"),
        ("#!/bin/sh\nfail: now\n", "dynamic"),
        ("---\nplugin: amazon.aws.aws_ec2\n", "dynamic"),
    ],
)
def test_a_files_form_is_told_from_its_content(tmp_path, text, form):
    (tmp_path / "hosts.yml").write_text(text)
    assert sources.form_of(str(tmp_path / "hosts.yml"), DataLoader()) == form


def test_indentation_that_was_pasted_from_a_web_page_is_not_misread(tmp_path):
    (file := tmp_path / "hosts.yml").write_text(HOSTS.replace("        args", "\xa0 " * 4 + "args"))
    inventory = SimpleNamespace(parsed_files=lambda: [str(file)])
    sources.check(inventory, [str(file)], findings := Findings())
    assert f"error: Ansible has misread the inventory {file}, line 9: it has a no-break space" in findings.text()


def planned(folder, text, **more):
    """Plan one host from a file of variables, as Ansible loads it."""
    (file := folder / "vars.yml").write_bytes(text.encode())
    loader, findings = DataLoader(), Findings()
    given = {"sparkfleet_hardware": "dgx-spark", **loader.load_from_file(str(file), trusted_as_template=True), **more}
    found = variables.collect(given, loader, findings)
    return plan_fleet({"one": found}, folder, Lock(), findings).hosts["one"], findings


def entry(settings):
    return f"sparkfleet_models:\n  m:\n    recipe: qwen3.6-35b-a3b\n    {settings}\n"


@pytest.mark.parametrize(
    ("empty", "place"),
    [
        ("args:\n      gpu-memory-utilization:", "args.gpu-memory-utilization"),
        ("args:\r\n      --gpu_memory_utilization:   # later\r\n      seed: 1", "args.gpu-memory-utilization"),
        ('args: {seed: "é", "max-model-len": }', "args.max-model-len"),
        ("args:\n      <<: &shared\n        load-format:\n      seed: 1", "args.load-format"),
        ("args:\n      speculative-config.moe_backend:", "args.speculative-config.moe_backend"),
        ("env:\n      HF_HUB_OFFLINE:", "env.HF_HUB_OFFLINE"),
    ],
)
def test_a_key_left_empty_removes_the_setting_as_null_does_but_warns(tmp_path, empty, place):
    host, findings = planned(tmp_path, "\ufeff" + entry(empty))
    (warning,) = findings.items
    assert (warning.level, warning.message.split(" is left empty")[0]) == ("warning", f"sparkfleet_models.m.{place}")
    written_out, findings = planned(tmp_path, yaml.safe_dump(yaml.safe_load(entry(empty))))
    assert findings.items == []
    one, other = host.models["m"], written_out.models["m"]
    assert (one.argv(Lock()), one.env) == (other.argv(Lock()), other.env)


@pytest.mark.parametrize(
    "text",
    [
        entry("args: {load-format: ~}"),
        entry("args:\n      seed:\n    env:\n      MINE:"),
        entry("args:\n      speculative-config.model:"),
        entry("args:"),
        entry("args:\n      load-format:") + "sparkfleet_overrides: {m: {args: {load-format: auto}}}",
        "sparkfleet_models: '{{ mine }}'\nmine: {m: {recipe: qwen3.6-35b-a3b, args: {load-format: null}}}",
    ],
)
def test_null_and_a_key_that_removes_nothing_get_no_warning(tmp_path, text):
    assert planned(tmp_path, text)[1].items == []


def test_a_key_left_empty_is_found_behind_a_template_and_in_the_users_recipe(tmp_path):
    text = "sparkfleet_models: {m: '{{ mine }}'}\nmine:\n  model: org/m\n  args:\n    gpu-memory-utilization:\n"
    assert "is left empty" in planned(tmp_path, text)[1].text()
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/mine.YML").write_text("model: org/m\nport:\nargs:\n  gpu-memory-utilization:\n  seed: null")
    host, findings = planned(tmp_path, "sparkfleet_models: {m: {recipe: mine}}")
    assert [each.message.split(",")[0] for each in findings.items] == [
        "recipe mine: args.gpu-memory-utilization is left empty"
    ]
    assert host.models["m"].merged.args == {}


@given(st.lists(st.sampled_from(["", " # later", "null", "~", '""', "''", "1", "[]", "|"]), max_size=8))
def test_only_a_key_with_nothing_after_it_is_empty(values):
    text = "args:\n" + "".join(f"  key{number}: {value}\n" for number, value in enumerate(values)) + "  last: 1"
    expected = {(number + 2, 3) for number, value in enumerate(values) if value in ("", " # later")}
    assert keys_left_empty(text.encode()) == expected


@pytest.mark.parametrize(
    ("name", "meant"),
    [("gateway", "gateways"), ("Caches", "caches"), ("monitor", "sparkfleet_monitors"), ("cached", None)],
)
def test_a_group_that_is_nearly_one_with_a_duty_gets_a_hint(tmp_path, name, meant):
    def said(*others):
        groups = {name: ["one"], **{other: [] for other in others}}
        return planned(tmp_path, entry(""), groups=groups, group_names=[name])[1].text()

    assert f"rename it to {meant};" in said() if meant else said() == ""
    assert said(meant) == ""


@pytest.mark.parametrize(
    ("settings", "place"),
    [
        ({"model": "/home/CHANGE-ME/m"}, "model"),
        ({"args": {"hf-overrides": {"a": ["CHANGE-ME"]}}}, "args.hf-overrides"),
        ({"env": {"MY_TOKEN": "hidden-CHANGE-ME"}}, "env.MY_TOKEN"),
        ({"mounts": ["/CHANGE-ME/lora:/lora"]}, "mounts"),
    ],
)
def test_a_placeholder_is_an_error_unless_an_override_fills_it_in(settings, place):
    findings = plan(PLAIN | settings)[1]
    assert findings.failed
    assert f"sparkfleet_models.m.{place} still has CHANGE-ME" in findings.text()
    assert "hidden" not in findings.text()
    filled = {"model": "/m", "args": {"hf-overrides": None}, "env": {"MY_TOKEN": "x"}, "mounts": []}
    assert plan(PLAIN | settings, overrides={"m": filled})[1].items == []


def test_aliases_that_unfold_beyond_the_limit_are_refused(tmp_path):
    levels = [f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 10)}]\n" for at in range(1, 10)]
    findings = planned(tmp_path, "a0: &a0 1\n" + "".join(levels) + entry("args: {x: *a9}"))[1]
    assert "more than 200000 values" in findings.text()


def test_a_placeholder_in_another_variable_is_an_error(tmp_path):
    findings = planned(tmp_path, entry("") + "sparkfleet_hf_token: CHANGE-ME")[1]
    assert "error: sparkfleet_hf_token still has CHANGE-ME" in findings.text()


def test_in_a_clone_only_changed_recipes_are_yours(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "recipes", tmp_path / "recipes")
    (tmp_path / "recipes/qwen3-32b.yml").write_text("model: org/m")
    monkeypatch.chdir(tmp_path)
    assert main(["recipes", "--hardware", "rtx-4090"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines() if "(yours)" in line] == ["qwen3-32b"]
