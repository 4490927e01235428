"""sparkfleet plan."""

import argparse
import dataclasses
import json
import shlex

from ...module_utils.contract.legacy import Doc
from ..findings import BadInput, Finding, Findings
from ..fit import drawing, review
from ..planning import pins
from ..planning.fleet import FleetPlan, HostPlan, open_lock, plan_fleet
from ..planning.lockfile import Lock
from ..planning.model import ModelPlan
from ..runs import planner, status
from ..tables import printable
from . import inventory, playbooks


def _model(host: HostPlan, model: ModelPlan, lock: Lock) -> Doc:
    pin = lock.models.get(model.pin_key)
    return {
        "engine": model.engine_name,
        "image": model.merged.values["image"],
        "digests": {architecture: each.digest for architecture, each in lock.images.get(model.image.key, {}).items()},
        "model": model.merged.values["model"],
        "commit": pin.commit if pin else None,
        "port": model.port,
        "devices": host.devices(model),
        "argv": model.argv(lock),
        "env": model.env | dict.fromkeys(model.secret_env, "***"),
        "sources": model.merged.sources,
        "nodes": model.members.hosts if model.members else [host.name],
        "fit": model.estimate or {"verdict": "unknown"},
    }


def document(plan: FleetPlan, chosen: list[str], findings: Findings) -> Doc:
    hosts = {}
    for host in (plan.hosts[name] for name in chosen):
        models = {}
        for name, model in host.models.items():
            try:
                models[name] = _model(host, model, plan.lock)
            except BadInput as error:
                findings.about(host.name, name).error(str(error))
        hosts[host.name] = {"hardware": None if host.assumed else host.hardware, "models": models}
    return hosts


def _lines(model: ModelPlan, shown: Doc, lock: Lock) -> list[str]:
    if not model.engine.is_managed:
        return [f"  an external server at http://127.0.0.1:{model.port}/v1"]
    sources, flags = shown["sources"], model.flags(lock)
    pinned = ", ".join(f"{architecture} {digest[7:19]}" for architecture, digest in shown["digests"].items())
    commit = "" if model.source.path else f" ({(shown['commit'] or '')[:12] or 'not pinned yet'})"
    rows = [(f"image  {shown['image']} ({pinned or 'not pinned yet'})", sources["image"])]
    rows += [(f"model  {shown['model']}{commit}", sources["model"])]
    rows += [(f"gpu    {device}", sources.get("gpus", "default")) for device in shown["devices"]]
    rows += [(f"env    {name}={value}", sources.get(f"env.{name}", "port")) for name, value in shown["env"].items()]
    rows += [(shlex.join(shown["argv"][: len(shown["argv"]) - sum(map(len, flags.values()))]), "")]
    rows += [(f"  {shlex.join(words)}", sources[f"args.{flag}"]) for flag, words in flags.items()]
    width = min(max(len(text) for text, source in rows if source), 72)
    rows += [(line, "") for line in drawing.lines(shown["fit"])]
    return [f"  {text:<{width}}  # {source}" if source else f"  {text}" for text, source in rows]


def _text(plan: FleetPlan, hosts: Doc) -> str:
    """Hosts with the same plan stand together."""
    blocks: dict[tuple[str, str], list[str]] = {}
    for name, host in hosts.items():
        hardware = host["hardware"] or "hardware not given: a run detects it"
        for model, shown in host["models"].items():
            body = "\n".join(_lines(plan.hosts[name].models[model], shown, plan.lock))
            blocks.setdefault((f"{model} ({hardware})", body), []).append(name)
    return "\n\n".join(f"{', '.join(names)}: {title}\n{body}" for (title, body), names in blocks.items())


def _review(plan: FleetPlan, hosts: list[str], seen: Doc, findings: Findings) -> None:
    """A host that answered has been reviewed once already, by the playbook."""
    found = Findings()
    for name in hosts:
        now = seen.get(name, {"models": {}})
        running = [model for model, each in now["models"].items() if each["release"] and each["action"] != "changed"]
        review.review(plan.hosts[name], plan.lock, found, review.Seen(now.get("gpu_bytes", []), running))
    known = set(findings.items)
    findings.items.extend(item for item in found.items if item not in known)


def make(options: argparse.Namespace, findings: Findings) -> tuple[FleetPlan, list[str], Doc]:
    """The plan, the hosts within --limit, and what a run would do on those that answer."""
    read, seen = inventory.read(options, findings), {}
    first = Findings(list(findings.items))
    plan = plan_fleet(read.variables, read.folder, open_lock(read.folder, first), first)
    if options.offline or first.failed:
        findings.items[:] = first.items
    else:
        looked = playbooks.look(options, "preview")
        seen = {name: each for name, each in looked.get("hosts", {}).items() if "hardware" in each}
        detected = {name: each["hardware"] for name, each in seen.items()}
        plan = plan_fleet(read.variables, read.folder, open_lock(read.folder, findings), findings, detected)
        for name, each in looked.get("hosts", {}).items():
            if name not in seen:
                findings.about(name).warn(f"{each['why']} It is planned from the inventory alone.")
        findings.items.extend(
            item for each in looked.get("findings", []) if (item := Finding(**each)) not in findings.items
        )
    if getattr(options, "locked", False):
        planner.require_pins(plan, read.within_limit, findings)
    if not options.offline and not findings.failed:
        pins.complete(plan, read.within_limit, findings)
    _review(plan, read.within_limit, seen, findings)
    return plan, read.within_limit, seen


def main(options: argparse.Namespace) -> int:
    findings, hosts, parts = Findings(), {}, []
    try:
        plan, chosen, seen = make(options, findings)
    except BadInput as error:
        findings.error(str(error))
    else:
        hosts = document(plan, chosen, findings)
        for name, each in seen.items():
            hosts[name]["now"] = each
        parts = [] if options.json else [_text(plan, hosts), status.preview(seen) if seen else ""]
    if options.json:
        print(json.dumps({"hosts": hosts, "findings": [dataclasses.asdict(item) for item in findings.items]}, indent=1))
    else:
        print(printable("\n\n".join(filter(None, [*parts, findings.text()]))))
    return 2 if findings.failed else 0
