"""What follows from the roles' records."""

import re

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.schema import Settings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import roles
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare.common import Situation
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare.steps import combine

from tests.support import ROOT, facts

EVERY = list(roles.ROLES)


def test_a_role_runs_after_those_that_it_needs():
    assert [name for name in EVERY if roles.SCOPES[name][-1] != name] == []
    assert roles.SCOPES["container_toolkit"] == ["agent", "docker", "container_toolkit"]
    assert roles.SCOPES["publish"] == roles.SCOPES["connector"] == ["agent", "gateway", "connector"]


def test_no_role_reaches_out_of_its_folder():
    assert [path for path in ROOT.glob("roles/*/tasks/*.yml") if "../" in path.read_text()] == []


@pytest.mark.parametrize("role", roles.ROLES.values(), ids=EVERY)
def test_the_units_that_a_roles_tasks_name_are_in_its_record(role):
    tasks = (ROOT / "roles" / role.name / "tasks/apply.yml").read_text()
    assert set(re.findall(r"sparkfleet-[\w-]+\.service", tasks)) <= set(role.units)


@pytest.mark.parametrize(
    ("run", "skip", "own", "expected"),
    [
        (["all"], [], [], EVERY),
        (["prepare"], [], [], EVERY),
        (["docker"], [], [], ["docker"]),
        (["link", "driver", "stage"], [], [], ["agent", "driver", "link"]),
        (["container_toolkit"], ["docker"], [], ["agent", "container_toolkit"]),
        (["all"], ["cache"], [], [name for name in EVERY if name != "cache"]),
        (["all"], ["prepare"], [], []),
        (["stage"], [], [], []),
        (["always"], [], [], []),
        (["plan"], [], [], []),
        (["mine"], [], ["mine"], EVERY),
    ],
)
def test_tags_choose_roles(run, skip, own, expected):
    assert roles.tagged("all", run, skip, ["always", "plan", *own]) == expected


def test_a_role_alone_goes_by_its_playbooks_tags():
    assert "docker" in roles.tagged("docker", ["mine"], [], [])


def test_work_that_tags_leave_out_is_named():
    findings = Findings()
    assert roles.within({"agent": {}, "docker": {"why": "w"}}, ["docker"], findings) == {"docker": {"why": "w"}}
    assert findings.text() == "warning: this run's tags leave work undone for: agent."


def test_uninstalling_takes_all_that_is_there_but_the_drivers_files():
    everything = facts(files=dict.fromkeys(roles.WATCHED_FILES, "a hash"))
    for state in everything["units"].values():
        state["exists"] = True
    steps, others = roles.removal(everything), [role for role in roles.ROLES.values() if role.name != "driver"]
    assert {path for role in others for path in role.files} <= set(steps["remove"])
    assert set(steps["stop"]) == {unit for role in others for unit in role.units}
    assert not set(roles.ROLES["driver"].files) & set(steps["remove"])
    assert steps["end_tunnels"]
    assert not any(roles.removal(facts()).values())


def test_combined_steps_keep_every_list_and_change_no_part():
    first = {"stop": ["a"], "files": [{"path": "p"}]}
    whole = combine(first, None, {"stop": ["b"], "files": [{"path": "q"}], "recommends": False})
    assert whole == {"stop": ["a", "b"], "files": [{"path": "p"}, {"path": "q"}], "recommends": False}
    assert first == {"stop": ["a"], "files": [{"path": "p"}]}


@pytest.mark.parametrize("hardware", ["dgx-spark", "rtx-5090", "nvidia"])
@pytest.mark.parametrize("is_reported", [False, True])
def test_a_gpu_that_is_absent_is_one_error(hardware, is_reported):
    findings, found = Findings().about("one"), {**facts(pci=[]), "driver": None}
    if is_reported:
        findings.error("sparkfleet_hardware is wrong")
    steps = roles.decide(Situation(Settings(hardware=hardware), found, hardware, findings), roles.EXAMINED)
    assert [each.level for each in findings.items] == ["error"]
    assert not {"driver", "container_toolkit"} & set(steps)
