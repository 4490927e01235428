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


def has_a_corrected_policy(case):
    """A changed policy id verifies a server again and restarts nothing, so it may change to correct a wrong result.

    These recipes put all layers on the GPU and yet asked for no memory. A built-in check ran in place of the user's.
    """
    all_layers = [f"qwen3.6-35b-a3b-{name}" for name in ("iq4", "q4-mtp", "q8")]
    return case["entry"].get("recipe") in all_layers or "context" in case["entry"].get("checks", {})


@pytest.mark.parametrize("case", CASES, ids=label)
def test_ids_are_those_of_the_first_release(case, lock):
    for made, (release_id, policy_id) in zip(releases(case, lock), case["ids"], strict=True):
        assert made["id"] == release_id
        assert (made["policy_id"] != policy_id) == has_a_corrected_policy(case)


def test_every_recipe_of_the_first_release_is_held_on_all_its_hardware(lock):
    held = {(case["entry"].get("recipe"), case["hardware"]) for case in CASES}
    assert len(lock.recipes) == 20
    assert {(name, kind) for name, recipe in lock.recipes.items() for kind in recipe["variants"]} <= held
