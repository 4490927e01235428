"""What each host runs, and how that differs from the inventory. See docs/fleet.md for the document."""

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import size
from ..access import network, publishing
from ..findings import Findings
from ..planning.fleet import FleetPlan
from ..prepare import roles
from ..prepare.common import ARCHITECTURES
from ..tables import table
from . import supply, work
from .state import Run

UNPUBLISHED = "its routes, keys or connector are not as the inventory wants them"
HEADINGS = ["Host", "Model", "Release", "Commit", "Health", "Restarts", "Differs from the inventory"]


def _flags(argv: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    values = found["the model"] = []
    for word in argv:
        if word.startswith("--"):
            values = found.setdefault(word.partition("=")[0], [])
        values.append(word)
    return found


def differences(old: Doc, new: Doc) -> str:
    before, after = _flags(old["argv"]), _flags(new["argv"])
    found = ["the image"] if old["image"]["digest"] != new["image"]["digest"] else []
    found += [flag for flag in before | after if before.get(flag) != after.get(flag)]
    parts = {"weights": "the weights", "files": "the chat template", "devices": "the GPUs"}
    parts |= {"secret_version": "the environment or key", "docker_options": "the container's options"}
    parts |= {"companions": "the draft model or projector", "mounts": "the mounts", "names": "the names or port"}
    parts |= {} if found else {"members": "the nodes"}
    return ", ".join(found + [words for key, words in parts.items() if old.get(key) != new.get(key)])


def _why(name: str, verb: str, own: Doc, facts: Doc) -> str:
    server = facts["servers"].get(name)
    if verb == "changed":
        wanted = next(each for each in own["releases"] if each["name"] == name)
        return f"the inventory changes {differences(server['release'], wanted)}"
    if verb == "repaired":
        stopped = "its service is stopped" if server["health"] == "down" else "it does not answer"
        return "its container was swapped for another" if server["swapped"] else stopped
    if verb == "checked":
        return work.new_driver(name, facts) or "it has not passed the checks that the inventory asks for"
    words = {
        "new": "it is not deployed",
        "removed": "it is not in the inventory",
        "enabled": "it would not start at boot",
    }
    return words[verb]


def _host_drift(own: Doc, facts: Doc) -> list[str]:
    found = []
    for role, steps in own["steps"].items():
        files = [each["path"] for each in steps.get("files", [])]
        edited = [f"{path} differs from sparkfleet's" for path in files if facts["files"].get(path)]
        edited += [f"{path} overrides sparkfleet's unit" for path in steps.get("remove", []) if role == "agent"]
        found += edited or [roles.explain(role, steps)]
    if own["jobs"] and not own["changes"]:
        found.append("an image or weights are missing or changed")
    return found + (["a switch is under way, or was interrupted"] if facts["state"]["attempt"] else [])


def _host(name: str, plan: FleetPlan, facts: Doc, own: Doc, run: Run) -> Doc:
    # A held or stopped host gets no work, and differs all the same.
    verbs = work.changes(own["releases"], facts) if own["paused"] else own["changes"]
    models = {}
    for model in dict.fromkeys([*facts["servers"], *verbs]):
        server, verb = facts["servers"].get(model), verbs.get(model)
        models[model] = {
            "release": server and server["release"]["id"],
            "health": server["health"] if server else "absent",
            "restarts": server["restarts"] if server else 0,
            "activity": facts.get("activity", {}).get(model) or None,
            "nodes": server["release"].get("hosts", []) if server else [],
            "action": None if own["paused"] else verb,
            "drift": _why(model, verb, own, facts) if verb else "",
        }
    drift = _host_drift(own, facts)
    if publishing.outdated(plan, [name], run):
        drift.append(UNPUBLISHED)
    return {
        "state": own["paused"] or "up",
        "is_shared": plan.hosts[name].is_gateway or plan.hosts[name].is_cache,
        "hardware": plan.hosts[name].hardware,
        "architecture": ARCHITECTURES.get(facts["os"]["machine"]),
        "memory_available_bytes": facts["memory"]["MemAvailable"],
        "gpus": [
            {key: card.get(key) for key in ("celsius", "mhz", "free")}
            for card in (facts["driver"] or {}).get("cards", [])
        ],
        "gpu_bytes": work.seen(facts, {}).cards,
        "commit": (facts["state"]["rollout"] or {}).get("commit") or None,
        "models": models,
        "drift": drift,
        "download_bytes": supply.download_size(own, facts),
    }


def drift(host: Doc) -> list[str]:
    return [f"{name}: {each['drift']}" for name, each in host["models"].items() if each["drift"]] + host["drift"]


def examine(run: Run, plan: FleetPlan, findings: Findings) -> Doc:
    hosts, described = {}, network.describe(plan)
    for name in run.fleet["hosts"]:
        facts, about = run.get("facts", name), findings.about(name)
        if "lost" in facts:
            has_job = run.fleet["wants"][name] or network.has_job(described[name])
            is_off = name in run.fleet["may_be_off"] and facts["unreachable"]
            state = "off" if is_off else "lost" if has_job else "unused"
            hosts[name] = {"state": state, "why": facts["lost"], "models": {}, "drift": []}
        elif unpinned := work.unpinned(plan.hosts[name], plan.lock):
            hosts[name] = _host(name, plan, facts, work.IDLE, run)
            hosts[name]["drift"].append(f"sparkfleet.lock has no pin for {', '.join(unpinned)}")
        else:
            hosts[name] = _host(name, plan, facts, work.deploy(plan.hosts[name], facts, plan, "all", about), run)
    is_sound = all(
        each["state"] != "lost"
        and not drift(each)
        and all(model["health"] == "healthy" for model in each["models"].values())
        for each in hosts.values()
    )
    return {"ok": is_sound and not findings.failed, "hosts": hosts}


def render(document: Doc) -> str:
    rows = []
    for name, host in document["hosts"].items():
        mark = "" if host["state"] == "up" else f" ({host['state']})"
        for model, each in host["models"].items():
            health = each["health"] if each["health"] == "healthy" else each["health"].upper()
            rows.append(
                [
                    name + mark,
                    model,
                    each["release"] or "",
                    host["commit"] or "",
                    health,
                    str(each["restarts"]),
                    each["drift"],
                ]
            )
        if host["drift"] or not host["models"]:
            rows.append([name + mark, *[""] * 5, "\n".join(host["drift"]) or host.get("why", "")])
    return table(HEADINGS, rows)


def preview(hosts: Doc) -> str:
    """For `sparkfleet plan`."""
    verbs = {"new": "start", "changed": "restart", "repaired": "restart", "removed": "stop", "checked": "be checked"}
    lines = []
    for name, host in hosts.items():
        for model, each in host["models"].items():
            if each["action"]:
                lines.append(f"{name}: {model} would {verbs.get(each['action'], 'be enabled')}: {each['drift']}")
        lines += [f"{name}: {each}" for each in host["drift"]]
        lines += (
            [f"{name}: would download at most {size(host['download_bytes'])}"] if host.get("download_bytes") else []
        )
    return "\n".join(lines) or "A run would change nothing on the hosts that answered."
