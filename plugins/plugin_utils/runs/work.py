"""Compares what a host has with what the plan wants, and so decides which phases it enters."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from ...module_utils.contract import operations
from ...module_utils.contract.facts import Facts, InspectionRequest
from ...module_utils.contract.release import Release, all_weights, group_of, is_external, is_on_demand
from ...module_utils.contract.state import WELL, Health, HostState, Mark, ServerSurvey
from ..access import network
from ..findings import BadInput, Findings
from ..fit import review
from ..planning import access_rules, made
from ..planning import release as rendering
from ..planning.description import HostDescription
from ..planning.fleet import FleetPlan, HostPlan
from ..planning.lockfile import Lock
from ..prepare import container_toolkit, docker, roles
from ..prepare.common import Situation, architecture, version
from . import aftercare, preflight
from .documents import IDLE, Work
from .terms import BRINGS, STARTS, STOPS, Pause, Scope, Verb

SERVING = (Scope.ALL, Scope.STAGE, Scope.SERVE)


def inspection_request(host: HostPlan, activity: bool = False) -> InspectionRequest:
    """Say what to look at on a host, with the engines' counters if `activity` is wanted."""
    return {
        "files": roles.WATCHED_FILES,
        "units": roles.WATCHED_UNITS,
        "ports": [
            *(model.port for model in host.models.values()),
            *(access_rules.ports(host) | access_rules.service_ports(host)).values(),
        ],
        "links": bool(host.place.caches),
        "interfaces": bool(host.settings.link) or any(model.node_count > 1 for model in host.models.values()),
        "paths": [path for model in host.models.values() for path in model.host_paths],
        "data_dir": host.settings.data_dir,
        "daemon_json": docker.daemon_settings(host.settings),
        "activity": activity,
    }


def hardware_kind(host: HostPlan, facts: Facts) -> str:
    """Name the kind of host that shares a canary and a quarantine. An unlisted card goes by the driver's name."""
    cards = preflight.cards(facts)
    if host.hardware == "nvidia" and cards:
        return re.sub(r"\W+", "-", re.sub(r"NVIDIA |GeForce ", "", cards[0]["name"])).strip("-").lower()
    return host.hardware


def new_driver(model: str, facts: Facts) -> str:
    """Say so if the driver is not the one on which this model was verified."""
    before = facts["state"]["verified"].get(model, {}).get("driver")
    now = facts["driver"]["loaded"] if facts["driver"] else ""
    if before and now and before != now:
        return f"the driver went from {before} to {now} since its checks"
    return ""


def _verb(release: Release, server: ServerSurvey, facts: Facts) -> Verb | None:
    """Say what a switch has to do to a server for it to run this release, if anything."""
    if server["release"]["id"] != release["id"]:
        return Verb.CHANGED
    if server["health"] not in (*WELL, Health.STARTING):
        return Verb.REPAIRED
    if not (server["enabled"] or is_on_demand(server["release"])):
        return Verb.ENABLED
    is_verified = facts["state"]["verified"].get(release["name"], {}).get("policy") == release["policy_id"]
    is_serving = server["health"] in WELL and not server["withheld"]
    if is_verified and is_serving and not new_driver(release["name"], facts):
        return None
    return Verb.CHECKED


def changes(releases: list[Release], facts: Facts) -> dict[str, Verb]:
    """Say, for each model that differs, what it takes for a host to serve exactly these releases."""
    wanted = {release["name"]: release for release in releases}
    found = {model: Verb.REMOVED for model in facts["servers"] if model not in wanted}
    for model, release in wanted.items():
        server = facts["servers"].get(model)
        if verb := _verb(release, server, facts) if server else Verb.NEW:
            found[model] = verb
    return found


def unpinned(host: HostPlan, lock: Lock) -> list[str]:
    """Name a host's images and models that the lock file lacks."""
    from_registries = [model.image.key for model in host.models.values() if not model.image_from]
    images = [key for key in from_registries if key not in ("", *lock.images)]
    hub = [source.pin_key for model in host.models.values() for source in model.downloads]
    return [*images, *(key for key in hub if key not in lock.models)]


def unmade(host: HostPlan, facts: Facts, lock: Lock) -> list[str]:
    """Name those of a host's images that the fleet has yet to make."""
    return [key for model in host.models.values() for key in made.lacking(model, architecture(facts), lock)]


class Paused(NamedTuple):
    """Why a host's models are left alone, who saw to that, and the command that ends it."""

    kind: Pause
    mark: Mark
    command: str

    @property
    def warning(self) -> str:
        who = f"{self.kind} by {self.mark['by']} at {self.mark['at']}"
        return f"it was {who}, so its models are left as they are. `sparkfleet {self.command}` ends that."


def pause(state: HostState) -> Paused | None:
    if state["stopped"]:
        return Paused(Pause.STOPPED, state["stopped"], "start")
    if state["hold"]:
        return Paused(Pause.HELD, state["hold"], "unhold")
    return None


def _lacks_weights(release: Release, facts: Facts) -> bool:
    return any("id" in part and part["id"] not in facts["weights"] for part in all_weights(release))


def _jobs(releases: list[Release], verbs: dict[str, Verb], facts: Facts) -> dict[str, list[str]]:
    """List the releases that each staging job is needed for."""
    managed = [each for each in releases if not is_external(each)]
    new = [each for each in managed if verbs.get(each["name"]) in BRINGS]
    needing = {
        operations.PROVE_LINK.name: filter(group_of, new),
        operations.PULL.name: (each for each in managed if each["image"]["digest"] not in facts["images"]),
        operations.REHEARSE.name: new,
        operations.WEIGHTS.name: (each for each in managed if _lacks_weights(each, facts)),
    }
    return _with_pruning({job: ids for job, some in needing.items() if (ids := [each["id"] for each in some])}, facts)


def _with_pruning(jobs: dict[str, list[str]], facts: Facts) -> dict[str, list[str]]:
    """Have a host that has downloaded before make room for the next download."""
    fetched = jobs.get(operations.PULL.name) or jobs.get(operations.WEIGHTS.name)
    if fetched and (facts["images"] or facts["weights"]):
        return {**jobs, operations.MAKE_ROOM.name: fetched}
    return jobs


def _check(releases: list[Release], verbs: dict[str, Verb], facts: Facts, findings: Findings) -> None:
    """Refuse the releases that could not start on this host."""
    starting = [each for each in releases if verbs.get(each["name"]) in STARTS and not is_external(each)]
    for release in starting:
        about = findings.about(findings.host, release["name"])
        preflight.check_port(release["name"], release["port"], facts, about)
        preflight.check_gpus(release, facts, about)
        preflight.check_paths(release, facts, about)
    going = [server for model, server in facts["servers"].items() if verbs.get(model) in (*STARTS, Verb.REMOVED)]
    going += [server for server in facts["servers"].values() if is_on_demand(server["release"]) and server not in going]
    leaving = [server for server in going if server["health"] not in (Health.DOWN, Health.ASLEEP)]
    # In the middle of a switch, the memory in use is the candidate's. The host checks it again at the start.
    if not facts["state"]["attempt"]:
        preflight.check_memory(starting, leaving, facts, findings)


def situation(
    host: HostPlan, facts: Facts, folder: Path, findings: Findings, fleet: dict[str, HostDescription]
) -> Situation:
    services = network.services(host, facts)
    return Situation(
        host.settings, facts, host.hardware, findings, "", services, folder, host.is_cache, host.name, fleet
    )


def seen(facts: Facts, verbs: dict[str, Verb]) -> review.Seen:
    """Tell the fit planner a host's cards, and which of its servers keep running."""
    staying = [model for model in facts["servers"] if verbs.get(model) not in STOPS]
    return review.Seen([card["total"] for card in preflight.cards(facts)], staying)


def _needs_docker(host: HostPlan, facts: Facts) -> bool:
    """Say whether a host runs an engine of ours, is to run one, or has its hardware declared in readiness."""
    runs_one = any(not is_external(server["release"]) for server in facts["servers"].values())
    will_run = any(model.engine.is_managed for model in host.models.values())
    is_declared = bool(host.settings.hardware and not host.models)
    return runs_one or will_run or is_declared or bool(facts["state"]["attempt"])


def _roles(host: HostPlan, here: Situation, scope: str) -> list[str]:
    """Name the preparing roles to consider. A host that needs none of them only has their leftovers removed."""
    facts, names = here.facts, roles.SCOPES[scope]
    if scope == Scope.ALL and not _needs_docker(host, facts):
        names = ["agent", *roles.WITHOUT_ENGINES]
    elif scope not in (*roles.WITHOUT_ENGINES, Scope.PUBLISH):
        return names
    serves = scope == Scope.ALL and (host.models or facts["servers"])
    if any((serves, here.services, host.is_cache, host.is_watched, here.own["link"])):
        return names
    return [name for name in names if name != "agent"] if roles.has_leftovers(facts) else []


def _releases(host: HostPlan, here: Situation, lock: Lock) -> list[Release]:
    """Render a host's releases, and have the fit planner judge them."""
    releases, findings = [], here.findings
    for model in host.models.values():
        try:
            releases.append(rendering.render(host, model, here.architecture, hardware_kind(host, here.facts), lock))
        except BadInput as error:
            findings.about(host.name, model.name).error(str(error))
    review.review(host, lock, findings, seen(here.facts, changes(releases, here.facts)))
    releases = [rendering.with_terms(each, host, host.models[each["name"]]) for each in releases]
    return [{**each, "expected_kv_gib": host.models[each["name"]].estimate.get("kv_gib")} for each in releases]


def newest_cuda(releases: list[Release]) -> str:
    return max((release["image"]["cuda"] for release in releases), key=version, default="")


def deploy(host: HostPlan, facts: Facts, plan: FleetPlan, scope: str, findings: Findings) -> Work:
    """Decide what a deployment has to do on one host."""
    here, serves = situation(host, facts, plan.folder, findings, network.describe(plan)), scope in SERVING
    releases = _releases(host, here, plan.lock) if serves else []
    here.cuda = newest_cuda(releases)
    if not (names := _roles(host, here, scope)):
        return IDLE
    work: Work = {**IDLE, "steps": roles.decide(here, names), "releases": releases}
    if "gateway" in names:
        preflight.check_proxy_ports(access_rules.ports(host), facts, findings)
    if work["steps"]:
        container_toolkit.warn_of_reloads(here)
    if not serves:
        return work
    if paused := pause(facts["state"]):
        findings.warn(paused.warning)
        return {**work, "paused": paused.kind}
    verbs = changes(releases, facts)
    for ailment in aftercare.ailments(facts, host.settings.data_dir):
        findings.warn(ailment)
    _check(releases, verbs, facts, findings)
    switch = bool(verbs or facts["state"]["attempt"])
    return {**work, "changes": verbs, "jobs": _jobs(releases, verbs, facts), "switch": switch}


def describe(releases: list[Release]) -> str:
    """Write releases out line by line, for --diff."""
    lines = []
    for release in sorted(releases, key=lambda release: release["name"]):
        lines.append(f"{release['name']}: release {release['id']}")
        if is_external(release):
            lines.append(f"  an external server on port {release['port']}")
            continue
        lines.append(f"  image {release['image']['name']} {release['image']['digest']}")
        for weights in all_weights(release):
            lines.append(f"  weights {weights.get('path') or weights['repository'] + ' ' + weights['commit']}")
        lines += [f"  device {device}" for device in release["devices"]]
        lines += [f"  env {name}={value}" for name, value in sorted(release["env"].items())]
        lines += [f"  {part}" for part in re.split(r" (?=--)", shlex.join(release["argv"]))]
    return "".join(f"{line}\n" for line in lines)
