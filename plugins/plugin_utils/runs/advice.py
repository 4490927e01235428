"""What is not well on a host, each with the command to run next. `status` and `doctor` both say this."""

import os
import shlex
import time
from typing import TypedDict

from ...module_utils.contract import access
from ...module_utils.contract.access import Service
from ...module_utils.contract.facts import ControllerFacts, Facts
from ...module_utils.contract.services import GITOPS_TIMERS, Verdict
from ...module_utils.contract.state import WELL, Health, Quarantine, ServerSurvey, is_stopped_on_purpose
from ...module_utils.contract.units import TIME_FORMAT, duration
from ..planning.plans import HostPlan
from . import aftercare
from .documents import Loss
from .terms import FLAGS_VARIABLE
from .trouble import OFF, Trouble

RUNNING, STOPPED = "running", "stopped"


class Advice(TypedDict):
    what: str
    command: str
    # If not, it is only worth knowing, and `status` can still exit 0.
    is_fault: bool


def command(*words: str) -> str:
    """Write a command of ours, with the flags by which the user's own command found the fleet."""
    return " ".join(filter(None, [shlex.join(["sparkfleet", *words]), os.environ.get(FLAGS_VARIABLE)]))


def fault(what: str, *words: str) -> Advice:
    return Advice(what=what, command=command(*words), is_fault=True)


def note(what: str, *words: str) -> Advice:
    return Advice(what=what, command=command(*words), is_fault=False)


def of_loss(name: str, loss: Loss) -> Advice:
    """Advise on a host that did not answer. No command of ours can mend that, so the next one is another look."""
    if loss["trouble"] in (Trouble.NO_SUDO_PASSWORD, Trouble.WRONG_SUDO_PASSWORD):
        return fault(loss["why"], "status", name, "-K")
    hint = " Check its power and its network." if loss["trouble"] in OFF else ""
    return fault(loss["why"] + hint, "status", name)


def with_partners(name: str, facts: Facts) -> list[str]:
    """Name a host and those with which it runs a model, since they can only start and switch together."""
    shared = [host for server in facts["servers"].values() for host in server["release"].get("hosts", [])]
    return list(dict.fromkeys([name, *shared]))


def is_restarting(server: ServerSurvey) -> bool:
    """Say whether an engine has ended, and its host is bringing it back by itself right now."""
    return server["is_restarting"] or (server["health"] == Health.STARTING and server["restarts"] > 0)


def services(host: HostPlan, facts: Facts) -> dict[str, str]:
    """Say of each service that the host has been given whether it runs."""
    titles = {Service.PROXY: "gateway" if host.has_entrance else "front door", Service.CONNECTOR: "connector"}
    units = {
        title: access.home(name).unit for name, title in titles.items() if facts["access"]["bundles"][name]["version"]
    }
    if facts["units"][GITOPS_TIMERS[0]]["exists"]:
        units["controller"] = GITOPS_TIMERS[0]
    return {title: RUNNING if facts["units"][unit]["active"] else STOPPED for title, unit in units.items()}


def _of_marks(name: str, facts: Facts) -> list[Advice]:
    state, hosts, found = facts["state"], with_partners(name, facts), []
    if mark := state["stopped"]:
        why = f" ({mark['reason']})" if mark.get("reason") else ""
        said = f"its servers were stopped by {mark['by']} at {mark['at']}{why}"
        is_under_way = facts["lock"] and not is_stopped_on_purpose(state)
        found.append(note(said, "status", name) if is_under_way else note(said, "start", *hosts))
    if mark := state["hold"]:
        said = f"it is held since the rollback by {mark['by']} at {mark['at']}, so no run changes its models"
        found.append(note(said, "unhold"))
    if lock := facts["lock"]:
        said = f"a run of {lock['by']} has had its rollout lock since {lock['at']}. Free it only if that run has died"
        found.append(note(said, "unlock", name))
    return found


def _of_docker(name: str, facts: Facts) -> list[Advice]:
    docker = facts["docker"]
    if docker["silent"]:
        said = "Docker does not answer. Restarting it also stops any other containers"
        return [fault(said, "deploy", name, "-e", "sparkfleet_allow_docker_restart=true")]
    if docker["installed"] and not docker["version"] and facts["servers"]:
        return [fault("Docker is stopped", "deploy", *with_partners(name, facts))]
    return []


def _why_down(server: ServerSurvey) -> str:
    if server["swapped"]:
        return "its container was swapped for another"
    if server["health"] == Health.UNRESPONSIVE:
        return "it does not answer"
    retry = f". The host tries again in {duration(max(server['retry_at'] - time.time(), 0))}"
    return (server["why"] or "its service is stopped") + (retry if server["retry_at"] else "")


def _of_server(name: str, model: str, server: ServerSurvey, facts: Facts) -> list[Advice]:
    if server["health"] in WELL or facts["state"]["stopped"]:
        return []
    if is_restarting(server):
        incident = server["incident"]
        why = f": at {incident['at']}, {incident['why']}" if incident else ""
        return [note(f"{model} is restarting{why}", "diagnose", name)]
    if server["health"] == Health.STARTING or facts["state"]["attempt"]:
        doing = "is being switched" if facts["state"]["attempt"] else "is starting"
        return [note(f"{model} {doing}", "logs", name, "--model", model, "--follow")]
    return [fault(f"{model} is {server['health']}: {_why_down(server)}", "start", *with_partners(name, facts))]


def _of_quarantines(name: str, facts: Facts) -> list[Advice]:
    """Name each model's latest quarantine, unless a good rollout has come since."""
    rollout = facts["state"]["rollout"]
    since = time.strftime(TIME_FORMAT, time.gmtime(rollout["time"])) if rollout else ""
    latest: dict[str, tuple[str, Quarantine]] = {}
    for release_id, entry in facts["state"]["quarantine"].items():
        if entry["at"] >= since:
            latest[entry["model"]] = (release_id, entry)
    return [
        note(f"{model} {release_id} is quarantined since {entry['at']}: {entry['why']}", "diagnose", name)
        for model, (release_id, entry) in latest.items()
    ]


def _of_services(name: str, host: HostPlan, facts: Facts) -> list[Advice]:
    found = []
    for title, state in services(host, facts).items():
        if state == STOPPED and title == "controller":
            found.append(fault("the controller's timer is stopped, so no push is deployed", "controller"))
        elif state == STOPPED:
            found.append(fault(f"its {title} is stopped", "publish"))
    upgrades = facts["units"][GITOPS_TIMERS[1]]
    if upgrades["enabled"] and not upgrades["active"]:
        found.append(fault("the controller's timer for upgrades is stopped", "controller"))
    return found


def _of_controller(name: str, seen: ControllerFacts, is_signed: bool) -> list[Advice]:
    commit, why = seen["commit"][:7], " ".join(seen["why"].split()).rstrip(".") or "see its journal"
    if seen["outcome"] == Verdict.REFUSED:
        said = f"the controller refused the commit {commit}: {why}"
        return [Advice(what=said, command=f"git fetch && git show --show-signature {commit}", is_fault=True)]
    if seen["outcome"] == Verdict.BAD:
        revert = f"git pull && git revert {'-S ' * is_signed}--no-edit {commit} && git push"
        return [Advice(what=f"the commit {commit} was not deployed: {why}", command=revert, is_fault=True)]
    if seen["trouble"]:
        journal = shlex.join(["ssh", "-t", name, "sudo journalctl -t sparkfleet-gitops -n 50"])
        said = f"the controller keeps trying: {' '.join(seen['trouble'].split())}"
        return [Advice(what=said, command=journal, is_fault=True)]
    return []


def of_host(host: HostPlan, facts: Facts) -> list[Advice]:
    """List what is not well on a host whatever the inventory wants of it, with causes before their effects."""
    name = host.name
    found = [fault(each, "prune", name) for each in aftercare.full_disks(facts, host.settings.data_dir)]
    found += _of_docker(name, facts)
    if not found:
        found += [each for model, server in facts["servers"].items() for each in _of_server(name, model, server, facts)]
    found += _of_services(name, host, facts)
    if facts["controller"] and facts["units"][GITOPS_TIMERS[0]]["exists"]:
        gitops = host.settings.gitops
        found += _of_controller(name, facts["controller"], is_signed=bool(gitops and gitops.signers))
    return found + _of_marks(name, facts) + _of_quarantines(name, facts)
