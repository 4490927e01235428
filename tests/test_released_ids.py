"""Upgrading sparkfleet restarts no server.

tests/formats/released holds a lock file with invented pins and copies of the recipes and engine defaults, and the ids
that release 0.1.0 (commit 9d96b65) computed from it. Never generate them again: a changed id restarts users' servers.
"""

import json

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import Findings
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import lockfile, release
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.fleet import plan_fleet

from tests.support import ROOT

FOLDER = ROOT / "tests/formats/released"
CASES = [json.loads(line) for line in (FOLDER / "ids.jsonl").read_text().splitlines()]


def label(case):
    return f"{case['entry'].get('recipe') or json.dumps(case['entry'])} on {case['hardware']}"


@pytest.fixture(scope="module")
def lock():
    return lockfile.load(FOLDER)


def releases(case, lock):
    """One release for each node."""
    findings, kind = Findings(), case["hardware"]
    hosts = {f"h{rank}": {"hardware": kind, "models": {"m": case["entry"]}} for rank in range(len(case["ids"]))}
    plan = plan_fleet(hosts, FOLDER, lock, findings)
    assert not findings.failed, findings.text()
    architecture = "arm64" if kind == "dgx-spark" else "amd64"
    return [release.render(host, host.models["m"], architecture, kind, lock) for host in plan.hosts.values()]


@pytest.mark.parametrize("case", CASES, ids=label)
def test_ids_are_those_of_the_first_release(case, lock):
    assert [[each["id"], each["policy_id"]] for each in releases(case, lock)] == case["ids"]


def test_every_recipe_of_the_first_release_is_held_on_all_its_hardware(lock):
    held = {(case["entry"].get("recipe"), case["hardware"]) for case in CASES}
    assert len(lock.recipes) == 20
    assert {(name, kind) for name, recipe in lock.recipes.items() for kind in recipe["variants"]} <= held
