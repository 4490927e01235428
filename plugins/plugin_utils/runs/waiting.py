"""Applies the canary time to a run's work."""

from collections.abc import Mapping

from ...module_utils.contract.facts import Facts
from . import canary, work
from .documents import IDLE, Work
from .state import Run


def candidates(run: Run, found: Mapping[str, Work]) -> dict[str, canary.Candidate]:
    """Describe every host that has answered, in the inventory's order."""
    rules, sightings, hosts = run.fleet["rules"], run.sightings.all(), {}
    for name in filter(sightings.__contains__, rules):
        own, seen = found.get(name, IDLE), sightings[name]
        hours = rules[name]["canary_hours"]
        hosts[name] = canary.Candidate(seen["state"], seen["servers"], own["releases"], own["changes"], hours)
    return hosts


def _keep_as_it_is(own: Work, facts: Facts, why: str) -> Work:
    """Return work that leaves a host on its releases, and still mends a server that is down."""
    running = [server["release"] for server in facts["servers"].values()]
    verbs = work.changes(running, facts)
    switch = bool(verbs or facts["state"]["attempt"])
    return {**own, "releases": running, "changes": verbs, "jobs": {}, "switch": switch, "waiting": why}


def covers_all_replicas(run: Run) -> bool:
    """Say whether the run has inspected every host that could be a canary for one of its own."""
    fleet = run.fleet
    models = {model for name in fleet["hosts"] for model in fleet["wants"][name]}
    return not any(models.intersection(wanted) for name, wanted in fleet["wants"].items() if name not in fleet["hosts"])


def hold_back(run: Run, found: Mapping[str, Work]) -> dict[str, Work]:
    """Return new work for the hosts that have to wait."""
    if not any(rules["canary_hours"] for rules in run.fleet["rules"].values()):
        return {}
    reasons = canary.waiting(candidates(run, found))
    return {name: _keep_as_it_is(found[name], run.facts[name], why) for name, why in reasons.items()}
