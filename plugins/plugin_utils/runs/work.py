"""Compares what a host has with what the plan wants, and so decides which phases it enters."""

import re
import shlex
from pathlib import Path

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.release import all_weights, group_of, host_paths, is_external
from ..access import network
from ..findings import BadInput, Findings
from ..fit import review
from ..planning import access_rules
from ..planning import release as rendering
from ..planning.fleet import FleetPlan, HostPlan
from ..planning.lockfile import Lock
from ..prepare import container_toolkit, docker, roles
from ..prepare.common import Situation, version
from . import preflight

STARTS = ("new", "changed", "repaired")
IDLE: Doc = {"steps": {}, "releases": [], "changes": {}, "jobs": {}, "switch": False, "paused": ""}
SERVING = ("all", "stage", "serve")


def inspection_request(host: HostPlan) -> Doc:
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
    }


def hardware_kind(host: HostPlan, facts: Doc) -> str:
    """Hosts of one kind share a canary and a quarantine. An unlisted card goes by the driver's name for it."""
    cards = (facts["driver"] or {}).get("cards")
    if host.hardware == "nvidia" and cards:
        return re.sub(r"\W+", "-", re.sub(r"NVIDIA |GeForce ", "", cards[0]["name"])).strip("-").lower()
    return host.hardware


def new_driver(name: str, facts: Doc) -> str:
    """Says so if the driver is not the one on which this model was verified."""
    before, now = facts["state"]["verified"].get(name, {}).get("driver"), (facts["driver"] or {}).get("loaded")
    return f"the driver went from {before} to {now} since its checks" if before and now and before != now else ""


def changes(releases: list[Doc], facts: Doc) -> dict[str, str]:
    servers = facts["servers"]
    found = {name: "removed" for name in servers if name not in [release["name"] for release in releases]}
    for release in releases:
        name, server = release["name"], servers.get(release["name"])
        if not server:
            found[name] = "new"
        elif server["release"]["id"] != release["id"]:
            found[name] = "changed"
        elif server["health"] not in ("healthy", "starting"):
            found[name] = "repaired"
        elif not server["enabled"]:
            found[name] = "enabled"
        elif (
            server["health"] == "starting"
            or server["withheld"]
            or new_driver(name, facts)
            or facts["state"]["verified"].get(name, {}).get("policy") != release["policy_id"]
        ):
            found[name] = "checked"
    return found


def unpinned(host: HostPlan, lock: Lock) -> list[str]:
    images = [model.image.key for model in host.models.values() if model.image.key not in ("", *lock.images)]
    hub = [source.pin_key for model in host.models.values() for source in model.downloads]
    return [*images, *(key for key in hub if key not in lock.models)]


def paused(facts: Doc) -> str:
    for key, word, command in (("stopped", "stopped", "start"), ("hold", "held", "unhold")):
        if mark := facts["state"][key]:
            who = f"{word} by {mark['by']} at {mark['at']}"
            return f"{who}, so its models are left as they are. `sparkfleet {command}` ends that."
    return ""


def _jobs(releases: list[Doc], verbs: dict[str, str], facts: Doc) -> dict[str, list[str]]:
    stored, releases = {None, *facts["weights"]}, [each for each in releases if not is_external(each)]
    starting = [each for each in releases if verbs.get(each["name"]) in ("new", "changed")]
    jobs = {
        "prove_link": [each["id"] for each in starting if group_of(each)],
        "pull": [each["id"] for each in releases if each["image"]["digest"] not in facts["images"]],
        "rehearse": [each["id"] for each in starting],
        "weights": [each["id"] for each in releases if {part.get("id") for part in all_weights(each)} - stored],
    }
    return {name: ids for name, ids in jobs.items() if ids}


def _check(releases: list[Doc], verbs: dict[str, str], facts: Doc, findings: Findings) -> None:
    starting = [each for each in releases if verbs.get(each["name"]) in STARTS and not is_external(each)]
    for release in starting:
        about = findings.about(findings.host, release["name"])
        preflight.check_port(release, facts, about)
        preflight.check_gpus(release, facts, about)
        for path in [path for path in host_paths(release) if path in facts["missing_paths"]]:
            key = "model is" if path == release["weights"].get("path") else "mounts has"
            about.error(f"{key} {path}, which is not on the host. Copy it there, or correct the path.")
    going = [server for name, server in facts["servers"].items() if verbs.get(name) in (*STARTS, "removed")]
    # In the middle of a switch, the memory in use is the candidate's and tells nothing.
    if not facts["state"]["attempt"]:
        preflight.check_memory(starting, [server for server in going if server["health"] != "down"], facts, findings)


def situation(host: HostPlan, facts: Doc, folder: Path, findings: Findings, fleet: dict[str, Doc]) -> Situation:
    services = network.services(host, facts)
    return Situation(
        host.settings, facts, host.hardware, findings, "", services, folder, host.is_cache, host.name, fleet
    )


def seen(facts: Doc, verbs: dict[str, str]) -> review.Seen:
    cards = [card["total"] for card in (facts["driver"] or {}).get("cards", [])]
    return review.Seen(cards, [name for name in facts["servers"] if verbs.get(name) not in ("changed", "removed")])


def _roles(host: HostPlan, here: Situation, scope: str) -> list[str]:
    """A machine that runs no engine of ours gets no Docker, and one with no job at all is left alone."""
    facts, names = here.facts, roles.SCOPES[scope]
    ran = [each for each in facts["servers"].values() if not is_external(each["release"])]
    will_run = any(model.engine.is_managed for model in host.models.values())
    is_declared = host.settings.hardware and not host.models
    if scope == "all" and not (will_run or is_declared or ran or facts["state"]["attempt"]):
        names = ["agent", *roles.WITHOUT_ENGINES]
    elif scope not in (*roles.WITHOUT_ENGINES, "publish"):
        return names
    serves = scope == "all" and (host.models or facts["servers"])
    if serves or here.services or host.is_cache or host.is_watched or here.own["link"]:
        return names
    return [name for name in names if name != "agent"] if roles.has_leftovers(facts) else []


def _releases(host: HostPlan, here: Situation, lock: Lock) -> list[Doc]:
    releases, findings = [], here.findings
    for model in host.models.values():
        try:
            releases.append(rendering.render(host, model, here.architecture, hardware_kind(host, here.facts), lock))
        except BadInput as error:
            findings.about(host.name, model.name).error(str(error))
    review.review(host, lock, findings, seen(here.facts, changes(releases, here.facts)))
    return [{**each, "expected_kv_gib": host.models[each["name"]].estimate.get("kv_gib")} for each in releases]


def deploy(host: HostPlan, facts: Doc, plan: FleetPlan, scope: str, findings: Findings) -> Doc:
    here, serves = situation(host, facts, plan.folder, findings, network.describe(plan)), scope in SERVING
    releases = _releases(host, here, plan.lock) if serves else []
    here.cuda = max((release["image"]["cuda"] for release in releases), key=version, default="")
    if not (names := _roles(host, here, scope)):
        return IDLE
    work = {**IDLE, "steps": roles.decide(here, names), "releases": releases}
    if "gateway" in names:
        preflight.check_proxy_ports(access_rules.ports(host), facts, findings)
    if work["steps"]:
        container_toolkit.warn_of_reloads(here)
    if not serves:
        return work
    if why := paused(facts):
        findings.warn(f"it was {why}")
        return {**work, "paused": why.split()[0]}
    verbs = changes(releases, facts)
    _check(releases, verbs, facts, findings)
    switch = bool(verbs or facts["state"]["attempt"])
    return {**work, "changes": verbs, "jobs": _jobs(releases, verbs, facts), "switch": switch}


def roll_back(fleet: dict[str, Doc], findings: Findings) -> dict[str, Doc]:
    """Undo the latest rollout among these hosts, and leave alone the hosts that it did not change."""
    rollouts = {name: facts["state"]["rollout"] for name, facts in fleet.items() if facts["state"]["rollout"]}
    latest: Doc = max(rollouts.values(), key=lambda rollout: float(rollout["time"])) if rollouts else {}
    work = dict.fromkeys(fleet, IDLE)
    for name in [name for name in rollouts if rollouts[name]["run"] == latest["run"]]:
        facts = fleet[name]
        if why := paused(facts):
            findings.about(name).warn(f"it was {why}")
        elif facts["previous"]:
            work[name] = {
                **IDLE,
                "releases": facts["previous"],
                "changes": changes(facts["previous"], facts),
                "switch": True,
            }
    if not any(each["switch"] for each in work.values()):
        findings.error(
            "the latest rollout on these hosts has no earlier release to go back to. Choose hosts with --limit."
        )
    return work


def describe(releases: list[Doc]) -> str:
    """For --diff."""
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
