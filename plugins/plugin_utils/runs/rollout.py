"""Answers the playbook's questions during a rollout, from what the run has learnt so far."""

from ...module_utils.contract.legacy import Doc
from ..access.network import offered
from ..findings import Findings
from . import preflight, ranks, waves
from .state import Run

STOPS = ("changed", "removed")
MAX_WITNESSES = 5


def healthy(survey: Doc) -> set[str]:
    return {name for name, server in offered(survey).items() if server["health"] == "healthy"}


def stops(run: Run, host: str) -> set[str]:
    """The healthy servers that this host's switch takes down."""
    verbs = run.get("work", host).get("changes", {})
    return {name for name in healthy(run.get("survey", host)) if verbs.get(name) in STOPS}


def _disrupts(run: Run, host: str) -> bool:
    steps = run.get("work", host)["steps"].values()
    return any(each.get("disrupts") for each in steps) and bool(healthy(run.get("survey", host)))


def plan_phases(run: Run, publishers: list[str]) -> None:
    """Which hosts enter which play."""
    fleet, work = run.fleet, run.all("work")
    hosts = fleet["hosts"]
    prepare = [host for host in hosts if work[host]["steps"]]
    one_by_one = [host for host in prepare if _disrupts(run, host)]
    together = [host for host in prepare if host not in one_by_one]
    busy = [host for host in hosts if work[host]["steps"] or work[host]["jobs"] or work[host]["switch"]]
    busy += [host for host in fleet.get("fill", {}) if host not in busy]
    at_stake = {name for host in busy for name in stops(run, host)}
    at_stake |= {name for host in one_by_one for name in healthy(run.get("survey", host))}
    # Replicas are locked too, or two rollouts could each take down one of the last two.
    replicas = [host for host, names in fleet["wants"].items() if at_stake & set(names)]
    # Hosts outside --limit may also have quarantined a release that is about to start.
    new = {name for host in busy for name, verb in work[host]["changes"].items() if verb in ("new", "changed")}
    outside = [host for host, names in fleet["wants"].items() if host not in hosts and (at_stake | new) & set(names)]
    lost = {host for host in replicas if "lost" in run.get("survey", host)}
    phases = {
        "lock": [[host for host in hosts if host in (*busy, *replicas, *publishers) and host not in lost]],
        "prepare": [together, *([host] for host in one_by_one)],
        "fill": [list(fleet.get("fill", {}))],
        "stage": [[host for host in hosts if work[host]["jobs"]]],
        "switch": [[host for host in hosts if work[host]["switch"]]],
        "publish": [publishers],
    }
    run.update(phases=phases, outside=outside, canaries=[])


def plan_waves(run: Run, findings: Findings) -> None:
    """After the hosts are locked, and those outside --limit have been asked how they are."""
    fleet, work, surveys = run.fleet, run.all("work"), run.all("survey")
    states = {host: survey["state"] for host, survey in surveys.items() if "state" in survey}
    for host in fleet["hosts"]:
        check_quarantine(host, work[host], states, fleet["retry"], findings)
    members = []
    for host, names in fleet["wants"].items():
        own = work.get(host, {})
        wants = {release["name"] for release in own["releases"]} if own.get("switch") else set(names)
        kind = next((release["hardware"] for release in own.get("releases", [])), "")
        wants -= ranks.as_worker(own.get("releases", []))
        serving, partners = healthy(surveys.get(host, {})), ranks.partners(host, own, surveys.get(host, {}))
        members.append(waves.Member(host, kind, own.get("switch", False), serving, stops(run, host), wants, partners))
    order = waves.schedule(members, fleet["batch_size"])
    run.update(phases={**fleet["phases"], "switch": order.waves}, canaries=order.canaries)


def check_quarantine(host: str, work: Doc, states: dict[str, Doc], retry: bool, findings: Findings) -> None:
    own_first = {host: states[host], **states} if host in states else states
    for release in [] if retry else work["releases"]:
        if work["changes"].get(release["name"]) in ("new", "changed"):
            preflight.check_quarantine(release, own_first, findings.about(host, release["name"]))


def batches(run: Run, phase: str) -> list[list[str]]:
    if phase == "failed":
        found = [[host for host in run.all("failure") if host in run.fleet["hosts"]]]
    elif phase == "unlock":
        found = run.fleet.get("phases", {}).get("lock", []) if run.all("locked") else []
    elif phase == "announce":
        # Routes go ahead of the switch, so that a model can move between hosts without a gap.
        found = batches(run, "publish") if batches(run, "switch") else []
    elif phase == "publish":
        # Also after a failure: the routes must match what the hosts were left with.
        everyone = [] if run.all("unlocked") else run.fleet.get("phases", {}).get(phase, [[]])[0]
        found = [[host for host in everyone if "servers" in run.get("survey", host)]]
    else:
        found = [] if run.halted else run.fleet.get("phases", {}).get(phase, [])
    return [batch for batch in found if batch]


class Gate:
    """Keeps one host's turn from taking down the last healthy replica while another that should be up is down."""

    def __init__(self, run: Run, host: str, phase: str) -> None:
        self.run, self.host, fleet = run, host, run.fleet
        self.wave = next((wave for wave in fleet["phases"][phase] if host in wave), [host])
        self.stamp = f"{phase} {self.wave[0]}"
        disrupted = healthy(run.get("survey", host)) if phase == "prepare" and _disrupts(run, host) else set()
        self.models = sorted(stops(run, host) if phase == "switch" else disrupted)
        self.surveys = run.all("survey") if self.models else {}
        self.wants, self.may_be_off = fleet["wants"], fleet.get("may_be_off", [])

    def replicas(self, model: str) -> list[str]:
        """Other hosts that should be serving it: not those that have yet to be deployed, or are off on purpose."""
        return [
            host
            for host, survey in self.surveys.items()
            if host not in self.wave
            and model in self.wants.get(host, [])
            and (
                host not in self.may_be_off
                if survey.get("lost")
                else model in offered(survey) and not survey["state"]["stopped"]
            )
        ]

    def exposed(self) -> list[str]:
        """Models with replicas, none of which has been seen healthy during this turn."""
        fresh = {host: healthy(survey) for host, survey in self.surveys.items() if survey.get("stamp") == self.stamp}
        return [
            model
            for model in self.models
            if (others := self.replicas(model)) and not any(model in fresh.get(host, ()) for host in others)
        ]

    def witnesses(self) -> list[str]:
        """Whom to ask, likeliest first."""
        found: list[str] = []
        for model in self.exposed():
            reachable = [host for host in self.replicas(model) if not self.surveys[host].get("lost")]
            found += sorted(reachable, key=lambda host: model not in healthy(self.surveys[host]))[:MAX_WITNESSES]
        return list(dict.fromkeys(found))

    def refusal(self) -> str:
        for model in self.exposed():
            return (
                f"it has the last healthy replica of {model}, as {', '.join(self.replicas(model))} should be serving "
                "it and is not, so it was left alone. Mend that first, or run with -e sparkfleet_allow_outage=true."
            )
        return ""

    def outages(self) -> list[str]:
        return [model for model in self.models if not self.replicas(model) and model in self.wants[self.host]]
