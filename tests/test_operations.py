"""The records of the host's operations, against their handlers and their use."""

import ast
import json
import typing
from unittest import mock

import pytest
from ansible_collections.sparkfleet.kit.plugins.action import call, job
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract import operations
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.paths import CALL_BEGINS
from ansible_collections.sparkfleet.kit.plugins.module_utils.host import calls, handlers
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.action_base import Refused
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.documents import IDLE
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.runs.trouble import CallFailed

from tests.support import ROOT, action, begun

RECORDS = {name: each for name, each in vars(operations).items() if isinstance(each, operations.Call | operations.Job)}
OWNER = {"run": "ours", "by": "us", "at": "noon"}


def hints(annotated, module):
    """With the types that the module imports only for mypy."""
    names = dict(vars(module))
    with open(module.__file__) as source:
        for node in ast.parse(source.read()).body:
            if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
                exec(compile(ast.Module(node.body, []), module.__file__, "exec"), names)
    return typing.get_type_hints(annotated, names)


@pytest.fixture(scope="module")
def declared():
    return {name: typing.get_args(kind) for name, kind in hints(operations, operations).items()}


@pytest.mark.parametrize("name", RECORDS)
def test_a_handler_takes_and_gives_what_its_record_says(declared, name):
    handler = handlers.load(RECORDS[name].handler)
    found = hints(handler, __import__(handler.__module__, fromlist=["_"]))
    request, reply = declared[name]
    assert next(iter(found.values())) in (request, object, typing.Any)
    assert found["return"] in (reply, typing.Any)


def test_the_jobs_keep_the_names_that_a_released_host_knows():
    released = (
        "pull rehearse weights fill prove_gpu prove_link pair switch bench tune selftest stop start verify unhold"
    )
    assert {*released.split(), "prune", "clear"} <= set(operations.JOBS)
    assert len(operations.JOBS) + len(operations.CALLS) == len(RECORDS)


def test_an_import_names_the_module_of_each_calls_handler_so_that_ansible_sends_it():
    named = {"calls"}
    for node in ast.walk(ast.parse((ROOT / "plugins/module_utils/host/calls.py").read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == 1:
            named |= {node.module, *(".".join(filter(None, [node.module, alias.name])) for alias in node.names)}
    assert {each.handler.rpartition(".")[0] for each in operations.CALLS.values()} <= named


@pytest.mark.parametrize("kind", [operations.Call, operations.Job])
def test_a_record_has_to_say_whether_it_changes_the_host(kind):
    with pytest.raises(TypeError, match="changes"):
        kind("new", "calls.new")


def test_under_check_only_the_calls_that_read_reach_the_host(tmp_path):
    run = begun(tmp_path, "a")
    dry = action(call, run, check=True, replies=lambda *_: {})
    for name in operations.CALLS:
        dry.act({"name": name})
    assert dry.sent == ["inspect", "survey", "history", "logs", "ask", "summary", "usage"]
    with pytest.raises(Refused, match="under --check"):
        dry.call(operations.UNLOCK, {"run": None})
    run.work["a"] = IDLE
    dry = action(job, run, check=True)
    assert dry.act({"name": "pull"}) == dry.act({"name": "switch"}) == {"changed": True}
    assert (dry.act({"name": "rehearse"}), dry.sent) == ({"changed": False}, [])


def test_secrets_travel_apart_from_the_request(tmp_path):
    acting = action(call, begun(tmp_path, "a"), replies=lambda *_: {})
    acting.call(operations.PROVE, {"service": "connector", "secrets": {"token": "hush"}})
    arguments = acting._execute_module.call_args.args[1]
    assert ("hush" in arguments["request"], json.loads(arguments["secrets"])) == (False, {"token": "hush"})


@pytest.mark.parametrize(
    ("ended", "sent", "outcome"),
    [
        ({"rc": 0, "stdout": f'a banner\n{CALL_BEGINS}\n{{"reply": "7"}}'}, [], 7),
        ({"rc": 127, "stdout": ""}, ["unlock"], 8),
        ({"rc": 0, "stdout": f'{CALL_BEGINS}\n{{"msg": "no room"}}'}, [], "no room"),
        ({"rc": 1, "stdout": CALL_BEGINS}, [], "the call failed: it crashed"),
    ],
)
def test_a_call_goes_to_the_module_only_if_the_hosts_program_has_not_begun_it(tmp_path, ended, sent, outcome):
    acting = action(call, begun(tmp_path, "a"), replies=lambda *_: 8)
    acting._is_pipelining_enabled = lambda _: True
    acting._low_level_execute_command.return_value = {**ended, "stderr": "it crashed"}
    try:
        found = acting.call(operations.UNLOCK, {"run": None, "secrets": {"key": "hush"}})
    except CallFailed as error:
        found = str(error)
    assert (found, acting.sent) == (outcome, sent)
    assert "hush" not in acting._low_level_execute_command.call_args.args[0]


@pytest.mark.parametrize(("holder", "held"), [(OWNER, True), ({**OWNER, "run": "theirs"}, False), (None, False)])
def test_a_renewal_never_takes_a_lock_that_the_run_does_not_have(monkeypatch, holder, held):
    monkeypatch.setattr(
        calls, "lease", lease := mock.Mock(**{"holder.return_value": holder, "take.return_value": None})
    )
    assert calls.answer("renew", {"owner": OWNER, "seconds": 60}) == {"held": held}
    assert lease.take.called == held
