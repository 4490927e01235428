"""Decides where a rollback takes each host, and which routes follow it. It goes by the hosts' own records."""

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.release import Release, group_of, is_worker
from ..findings import Findings
from . import work
from .documents import IDLE, Work
from .state import Run


def _in_latest_rollout(fleet: dict[str, Facts]) -> list[str]:
    rollouts = {name: rollout for name, facts in fleet.items() if (rollout := facts["state"]["rollout"])}
    if not rollouts:
        return []
    latest = max(rollouts.values(), key=lambda rollout: rollout["time"])
    return [name for name, rollout in rollouts.items() if rollout["run"] == latest["run"]]


def _running(facts: Facts) -> list[Release]:
    return [server["release"] for server in facts["servers"].values()]


def _one_step_back(fleet: dict[str, Facts], findings: Findings) -> dict[str, list[Release]]:
    """Choose the releases before the latest rollout, on the hosts that it changed."""
    targets = {}
    for name in _in_latest_rollout(fleet):
        facts, about = fleet[name], findings.about(name)
        if paused := work.pause(facts["state"]):
            about.warn(paused.warning)
        elif not facts["previous"]:
            about.warn("it has no earlier release, so it keeps the one that it has.")
        elif facts["state"]["is_rolled_back"]:
            left = [each["id"] for each in facts["previous"] if each not in _running(facts)]
            again = f" `sparkfleet rollback --to {left[0]}` goes there all the same." if left else ""
            about.warn(f"the release before is one that a rollback left, so it keeps the one that it has.{again}")
        else:
            targets[name] = facts["previous"]
    if not targets:
        findings.error(
            "the latest rollout on these hosts has no earlier release to go back to. Choose hosts with --limit."
        )
    return targets


def _with_release(facts: Facts, release: Release) -> list[Release]:
    """Return a host's set with this release. A model that another has replaced comes with the set that it was in."""
    if release["name"] not in facts["servers"] and release in facts["previous"]:
        return facts["previous"]
    return [each for each in _running(facts) if each["name"] != release["name"]] + [release]


def _to_named(fleet: dict[str, Facts], release_id: str, findings: Findings) -> dict[str, list[Release]]:
    """Choose the named release on each host that has kept it, or its own rank of it."""
    kept = {name: [*facts["previous"], *facts["ways_back"]] for name, facts in fleet.items()}
    everywhere = {each["id"]: each for releases in kept.values() for each in releases}
    if not (named := everywhere.get(release_id)):
        others = ", ".join(f"{each['id']} ({each['name']})" for each in everywhere.values())
        findings.error(f"none of these hosts has kept {release_id} to go back to. They have: {others or 'none'}.")
        return {}
    targets = {}
    for name, facts in fleet.items():
        own = [each for each in kept[name] if (group_of(each) or each["id"]) == (group_of(named) or release_id)]
        if own and facts["state"]["stopped"] and (paused := work.pause(facts["state"])):
            findings.about(name).error(paused.warning)
        elif own:
            targets[name] = _with_release(facts, own[0])
        elif (server := facts["servers"].get(named["name"])) and server["release"]["id"] != release_id:
            findings.about(name).warn(f"it has not kept {release_id}, so it stays on {server['release']['id']}.")
    return targets


def choose(fleet: dict[str, Facts], release_id: str, findings: Findings) -> dict[str, Work]:
    """Give each host's work: to go to a named release, or else to undo the latest rollout."""
    targets = _to_named(fleet, release_id, findings) if release_id else _one_step_back(fleet, findings)
    found = dict.fromkeys(fleet, IDLE)
    for name, releases in targets.items():
        if verbs := work.changes(releases, fleet[name]):
            found[name] = {**IDLE, "releases": releases, "changes": verbs, "switch": True}
        else:
            findings.about(name).warn("it already serves that release.")
    return found


def _names(releases: list[Release]) -> set[str]:
    return {name for each in releases if not is_worker(each) for name in (each["name"], *each["aliases"])}


def route(run: Run, findings: Findings) -> list[str]:
    """Put the hosts' own names in place of the inventory's, and list the gateways to publish. Usually none need it."""
    fleet, switching = run.facts.all(), {name: own for name, own in run.work.all().items() if own["switch"]}
    targets = {name: _names(own["releases"]) for name, own in switching.items()}
    if all(names == _names(_running(fleet[name])) for name, names in targets.items()):
        return []
    if not (described := run.network.get()):
        findings.warn("the models' names change, but no routes were published: the inventory has errors beyond models.")
        return []
    for name, each in described.items():
        each["names"] = sorted(targets.get(name, ()))
        if each["gateway"] and name not in fleet:
            findings.about(name).warn("this gateway is not in the run, so it does not learn that the names change.")
    run.network.put(described)
    return [name for name, facts in fleet.items() if described[name]["entrance"] and facts["access"]["certificate"]]
