"""A run's decisions and its actions, with scripted hosts."""

import os
import threading
import time

import pytest
import yaml
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible_collections.sparkfleet.kit.plugins.action import inspect, job, lock, turn
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.action_base import Refused
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput, Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import lockfile
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs import (
    closing,
    hooks,
    keeper,
    owner,
    planner,
    report,
    rollout,
    upgrade,
    work,
)
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.trouble import CallFailed, Trouble

from tests.support import PLAIN, QWEN, ROOT, action, begun, facts, pinned, rendered

RELEASE = rendered(PLAIN)
NIGHTLY = "vllm/vllm-openai:nightly"


def serving(*checks, **state):
    server = {"release": RELEASE, "health": "healthy", "incident": None}
    verified = {"m": {"checks": [{"name": name, "status": status, "detail": "why"} for name, status in checks]}}
    return facts(servers={"m": server}, state={**facts()["state"], "verified": verified, **state})


def switching(run, *hosts, seen=None, release=RELEASE):
    """These hosts serve m and are to change it. The run's others have nothing to do."""
    for host in run.fleet["hosts"]:
        run.facts[host] = (seen or {}).get(host, serving())
        run.see(host, run.facts[host])
        changing = {"releases": [release], "changes": {"m": "changed"}, "switch": True}
        run.work[host] = {**work.IDLE, **changing} if host in hosts else work.IDLE
    rollout.plan_phases(run, [])
    rollout.plan_waves(run, findings := Findings())
    return findings


def unreachable(*_):
    raise AnsibleConnectionFailure("ssh: connect to host b port 22: No route to host")


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"mode": "deplyo"}, "plan_mode has deplyo, which is not known. Did you mean deploy?"),
        ({"scope": "dokcer"}, "plan_scope has dokcer, which is not known. Did you mean docker?"),
        ({"mode": "upgrade", "upgrade": ["image"]}, "Did you mean images?"),
        ({"mode": ["stop"]}, "plan_mode has"),
    ],
)
def test_a_misspelt_word_is_refused(tmp_path, given, advice):
    with pytest.raises(BadInput) as refusal:
        begun(tmp_path, "a", arguments=given)
    assert advice in str(refusal.value)


def test_a_mode_whose_job_the_playbook_never_ran_is_no_success(tmp_path):
    run = begun(tmp_path, "a", arguments={"mode": "stop"})
    run.order.put({"phases": {"operate": [["a"]]}})
    closing.settle(run, dry=False)
    assert "the job stop was not run" in closing.outcome(run)["errors"]


def test_no_tag_selects_a_task_without_its_rescue():
    def rescues(node):
        if isinstance(node, dict):
            yield from node.get("rescue", [])
            node = list(node.values())
        for each in node if isinstance(node, list) else []:
            yield from rescues(each)

    found = list(rescues([yaml.safe_load(path.read_text()) for path in ROOT.glob("playbooks/**/*.yml")]))
    assert found
    assert [task["name"] for task in found if "always" not in task.get("tags", [])] == []


@pytest.mark.parametrize(("last", "waves"), [("3", "a bcd"), ("1", "a b c d")])
def test_the_smallest_batch_size_among_the_replicas_counts(tmp_path, last, waves):
    run = begun(tmp_path, **{name: {"batch_size": "3"} for name in "abc"}, d={"batch_size": last})
    switching(run, *"abcd")
    assert " ".join(map("".join, rollout.batches(run, "switch"))) == waves


@pytest.mark.parametrize(("retrying", "refused"), [("a", "b"), ("b", "a")])
def test_each_host_has_its_own_retry_and_lock_minutes(tmp_path, retrying, refused):
    run = begun(tmp_path, **{"a": {}, "b": {}, retrying: {"retry": True, "lock_minutes": 1}})
    entry = {"hardware": RELEASE["hardware"], "policy": None, "at": "noon", "why": "it broke"}
    findings = switching(run, "a", "b", seen={"a": serving(quarantine={RELEASE["id"]: entry})})
    assert [each.host for each in findings.items] == [refused]
    assert [owner.lease(run.fleet, host)["seconds"] for host in (retrying, refused)] == [60, 240 * 60]


def test_each_architecture_has_a_canary(tmp_path):
    run = begun(tmp_path, "a", "b", "c")
    switching(run, *"abc", seen={"c": {**serving(), "os": facts(os={"machine": "aarch64"})["os"]}})
    assert run.order.read()["canaries"] == ["a", "c"]


def test_a_lock_is_renewed_in_the_background_until_it_is_given_back(tmp_path):
    run, log = begun(tmp_path, "a"), tmp_path / "renewals"
    run.locked["a"] = True
    log.touch()
    child = keeper.start(run, "a", 0.09, lambda: bool(log.write_text(log.read_text() + ".")))
    deadline = time.monotonic() + 20
    while len(log.read_text()) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    run.locked.discard("a")
    assert os.waitpid(child, 0)[1] == 0
    assert len(log.read_text()) >= 2


def lost_call():
    raise CallFailed(Trouble.SILENT, "no route")


@pytest.mark.parametrize(("renew", "warning"), [(lambda: False, "was freed or expired"), (lost_call, "no route")])
def test_a_lock_that_cannot_be_kept_is_reported(tmp_path, renew, warning):
    run = begun(tmp_path, "a")
    run.locked["a"] = True
    keeper.keep(run, "a", 0.03, renew)
    assert warning in run.warnings["a"][0]


def test_the_lock_of_a_dead_run_is_not_renewed(tmp_path, monkeypatch):
    run, renewed = begun(tmp_path, "a"), threading.Event()
    run.locked["a"] = True
    monkeypatch.setattr(owner, "has_died", lambda _: True)
    keeper.keep(run, "a", 0.03, renewed.set)
    assert not renewed.is_set()


def test_a_failed_unlock_a_lost_witness_and_a_replica_that_cannot_be_locked_are_warnings(tmp_path):
    run = begun(tmp_path, "a", "b", "c")
    switching(run, "a")
    run.locked["a"] = True
    action(lock, run, replies=unreachable).act({"state": "released"})
    action(inspect, run, replies=unreachable, target="b").act({"witness": "switch"})
    action(lock, run, replies=unreachable, target="c").act({"state": "held"})
    warnings = closing.outcome(run)["warnings"]
    starts = ["a: its rollout lock could not be given back", "b: it could not be asked", "c: this replica outside"]
    assert all(each.startswith(start) and "No route" in each for each, start in zip(warnings, starts, strict=True))
    with pytest.raises(Refused, match="last healthy replica of m, as b, c should be serving"):
        action(turn, run).act({"phase": "switch"})


def test_a_jobs_warnings_show_at_once_and_reach_the_outcome_also_if_it_fails(tmp_path, capsys):
    run = begun(tmp_path, "a")
    switching(run, "a")
    result = {"error": "it broke", "warnings": ["the flags were not checked"]}
    with pytest.raises(Refused, match="it broke"):
        action(job, run, replies=lambda *_: {"result": result}).act({"name": "prove_gpu"})
    assert "warning: a: the flags were not checked" in capsys.readouterr().out
    assert closing.outcome(run)["warnings"] == ["a: the flags were not checked"]


def test_a_check_that_did_not_run_is_not_shown_as_passed(tmp_path):
    run = begun(tmp_path, "a")
    switching(run, seen={"a": serving(("answer", "pass"), ("speed", "warn"), ("json", "skip"))})
    text = report.render(run, dry=False)
    assert "1 passed, 1 warned, 1 not run" in text
    assert "a: m: the check json was not run: why" in text


PROMPT = AnsibleConnectionFailure("Timeout (12s) waiting for privilege escalation prompt: ")


@pytest.mark.parametrize(
    ("answer", "sudo", "why", "is_off"),
    [
        (PROMPT, "sudo-rs 0.2.8", "Use ansible-core 2.21.6 or later", False),
        (PROMPT, AnsibleConnectionFailure("timed out"), "it cannot be reached", True),
        (AnsibleError("Missing sudo password"), "", "Add -K", False),
        ({"module_stderr": "sudo-rs: interactive authentication is required"}, "", "Add -K", False),
        (AnsibleError("Incorrect sudo password"), "", "sudo refused the password", False),
        (AnsibleConnectionFailure("me@a: Permission denied (publickey)."), "", "Permission denied", False),
        (AnsibleConnectionFailure("No route to host"), "", "it cannot be reached: No route to host.", True),
        ({"msg": "state.json is damaged"}, "", "state.json is damaged.", False),
    ],
)
def test_a_host_that_cannot_be_inspected_is_explained_and_only_a_silent_one_is_off(tmp_path, answer, sudo, why, is_off):
    run = begun(tmp_path, a={"may_be_off": True})
    acting = action(inspect, run)
    acting._execute_module.side_effect = [answer]
    acting._low_level_execute_command.side_effect = [{"stdout": sudo} if isinstance(sudo, str) else sudo]
    acting.act({})
    assert why in run.losses["a"]["why"]
    planner.inspected(run, findings := Findings(), strict=True)
    assert (run.is_off("a"), findings.failed) == (is_off, not is_off)


def upgraded(tmp_path, run, *taking_part, passed="a"):
    """Moves both architectures' pins and the recipe, and has arm64 hosts try them. Returns the news and the lock."""
    variables = {name: {"hardware": "dgx-spark", "models": {"m": PLAIN}} for name in "ab"}
    variables["c"] = {"hardware": "dgx-spark", "models": {"q": {**QWEN, "image": "mirror.invalid/vllm:x"}}}
    old = pinned()
    old.recipes[QWEN["recipe"]] = {"model": "org/old"}
    lockfile.save(tmp_path, old.text())
    plan = planner.replan(run, variables, {}, Findings())
    plan.lock.images[NIGHTLY] = {
        name: pin.model_copy(update={"digest": f"sha256:{digit * 64}"})
        for (name, pin), digit in zip(old.images[NIGHTLY].items(), "12", strict=True)
    }
    run.upgrade.put(upgrade.propose(plan, variables, list(taking_part)))
    switching(run, *taking_part, release={**RELEASE, "image": {**RELEASE["image"], "digest": f"sha256:{'2' * 64}"}})
    for host in passed:
        run.switched[host] = True
    news, new = upgrade.settle(run), lockfile.load(tmp_path)
    return news, "".join(pin.digest[-1] for pin in new.images[NIGHTLY].values()), new.recipes == old.recipes


@pytest.mark.parametrize(
    ("taking_part", "passed", "news", "pins", "same_recipe"),
    [
        ("a", "a", f"{NIGHTLY} for amd64, the recipe {QWEN['recipe']}.", "a2", True),
        ("abc", "abc", "The canaries passed", "12", False),
        ("abc", "", "The upgrade was not kept", "ab", True),
    ],
    ids=["within a limit", "the whole fleet", "a failed canary"],
)
def test_an_upgrade_moves_no_pin_that_an_absent_host_may_need_untried(
    tmp_path, taking_part, passed, news, pins, same_recipe
):
    run = begun(tmp_path, *taking_part, arguments={"mode": "upgrade", "upgrade": ["images", "recipes"]})
    found = upgraded(tmp_path, run, *taking_part, passed=passed)
    assert news in found[0]
    assert found[1:] == (pins, same_recipe)


@pytest.mark.parametrize(("hook", "pins"), [("after_switch", "ab"), ("", "12")])
def test_a_canarys_failed_hook_drops_an_upgrade_and_a_later_failure_to_publish_does_not(tmp_path, hook, pins):
    run = begun(tmp_path, *"abc", arguments={"mode": "upgrade", "upgrade": ["images"]})
    rescue = action(turn, run)
    rescue.task_vars = {"ansible_failed_task": {"name": "Tell"}, "ansible_failed_result": {"msg": "no"}}
    rescue.act({"hook": hook})
    rescue.act({"rescued": True})
    assert run.halted
    assert upgraded(tmp_path, run, *"abc", passed="abc")[1] == pins


def test_an_upgrade_keeps_the_pin_of_an_architecture_that_failed_beside_a_good_canary():
    old, new = pinned(), pinned().model_dump()
    new["images"][NIGHTLY]["amd64"]["digest"] = bad = f"sha256:{'1' * 64}"
    proposal = {"lock": new, "shared_images": [], "recipes": [], "engines": []}
    assert upgrade.keep_untried(old, proposal, set(), {bad}) == (old, [f"{NIGHTLY} for amd64"])


def test_a_hook_is_absolute_or_relative_to_the_fleet_folder_and_a_missing_one_is_an_error(tmp_path):
    (tmp_path / "my hook.yml").touch()
    given = {"before_switch": "my hook.yml", "after_switch": str(tmp_path / "my hook.yml"), "on_failure": "absent.yml"}
    run = begun(tmp_path, "b", a={"hooks": given}, findings=(findings := Findings()))
    assert run.hooks.all() == {"a": dict.fromkeys(("before_switch", "after_switch"), str(tmp_path / "my hook.yml"))}
    assert findings.text().count(f"error: a: sparkfleet_hooks.on_failure: there is no file {tmp_path}/absent.yml") == 1


def test_a_rollback_goes_on_without_a_missing_hook_and_says_so(tmp_path):
    run = begun(tmp_path, a={"hooks": {"on_failure": "absent.yml"}}, arguments={"mode": "rollback"})
    assert any("a hook was left out" in warning for warning in run.warnings["a"])


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("debug: {}", "must be a list of tasks"),
        ("[{hosts: all, tasks: []}]", "is a playbook"),
        ("[{block: [{debug: {}}], rescue: [{debgu: {}}]}]", "cannot load: no module debgu"),
    ],
)
def test_a_hook_that_ansible_could_not_load_is_refused(text, why):
    with pytest.raises(BadInput, match=why):
        hooks.check_tasks(yaml.safe_load(text), ROOT, lambda task: "no module debgu" if "debgu" in task else "")


def test_the_failure_of_a_hooks_task_with_no_log_shows_none_of_its_output():
    task, result = {"name": "Page", "no_log": True}, {"msg": "bad token hush", "stderr": "hush"}
    assert "hush" not in hooks.explain("after_switch", task, result)
    assert "`Page`: bad token hush hush." in hooks.explain("after_switch", {"name": "Page"}, result)


def test_a_hook_that_never_ended_holds_back_its_partner_and_later_turns_and_fails_the_run(tmp_path):
    run = begun(tmp_path, "a", "b")
    switching(run, "a", "b", release={**RELEASE, "hosts": ["a", "b"]})
    run.open_hooks["b"] = "before_switch"
    with pytest.raises(Refused, match="shares a model with b"):
        action(job, run).act({"name": "switch"})
    assert rollout.batches(run, "switch") == []
    closing.settle(run, dry=False)
    assert "error: b: its hook before_switch did not finish" in closing.outcome(run)["errors"]


@pytest.mark.parametrize(("named", "shown"), [("", "start"), ("m", "start"), ("other", "no change")])
def test_a_start_of_one_model_is_shown_on_that_model_alone(tmp_path, named, shown):
    run = begun(tmp_path, "a")
    switching(run, seen={"a": serving(("answer", "pass"))})
    run.fleet = {**run.fleet, "mode": "start", "options": {"model": named}}
    run.results["a"] = {"changed": True}
    assert report.render(run, dry=False).splitlines()[2].endswith(f"  {shown}")
