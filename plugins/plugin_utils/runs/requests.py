"""What the controller sends with each job, and how it words a job's failure."""

import dataclasses
import json
from pathlib import Path

from ...module_utils.contract.legacy import Doc
from ..diagnose import diagnose
from ..engines import ENGINES, gpu_probes
from ..planning import lockfile, pins, release
from ..planning.fleet import HostPlan
from ..planning.references import Image
from ..prepare.common import proxy_environment
from ..reading import read_text
from . import supply
from .state import MEASURING, Run


def download(host: HostPlan, images: list[Doc], folder: Path) -> tuple[Doc, Doc]:
    """What any download needs, and apart from it the secrets."""
    settings, logins = host.settings, {}
    sources: Doc = {}
    for each in images:
        places = sources[each["digest"]] = []
        for image, registry in pins.sources(Image.parse(each["name"]), settings):
            ca = read_text(folder / registry.ca_file) if registry.ca_file else ""
            repository = f"{image.registry}/{image.path}"
            places.append(
                {"registry": image.registry, "repository": repository, "ca": ca, "insecure": registry.insecure}
            )
            if registry.password:
                logins[image.registry] = f"{registry.username}:{registry.password}"
    request: Doc = {"sources": sources, "endpoint": host.hub, "caches": settings.hf_caches, "bundle": settings.bundle}
    request |= {"stall_seconds": settings.stall_seconds, "proxy": proxy_environment(settings)}
    request["library"] = settings.ollama_registry
    return request, {"logins": logins, "token": host.hub_token}


def _left_out(host: HostPlan, rendered: Doc) -> dict[str, str]:
    """By what the release lacks, since the plan saw more of the vault than this host's task does."""
    model = host.models[rendered["name"]]
    hidden = {name: value for name, value in model.merged.env.items() if name not in rendered["env"]}
    return hidden | release.secrets(host, model)


def build(name: str, host: HostPlan, run: Run) -> tuple[Doc, Doc]:
    """A job's request, and apart from it the secrets."""
    fleet, work, settings = run.fleet, run.get("work", host.name), host.settings
    by = fleet["owner"]["by"] + (f" at commit {fleet['commit']}" if fleet.get("commit") else "")
    releases = [each for each in work["releases"] if each["id"] in work["jobs"].get(name, [])]
    request: Doc = {"by": by, "data_dir": settings.data_dir, "releases": releases}
    request["rollout"] = {key: fleet["owner"][key] for key in ("run", "time")}
    request["rollout"]["commit"] = fleet.get("commit", "")
    if name in ("pull", "weights", "fill"):
        items = fleet["fill"][host.name] if name == "fill" else []
        images = [each["image"] for each in releases] + [each for each in items if "digest" in each]
        more, hidden = download(host, images, Path(fleet["folder"]))
        return request | more | {"items": items, "peers": supply.peers(run, host.name)}, hidden
    if name == "prune" and host.is_cache:
        return request | {"pinned": supply.pinned(lockfile.load(Path(fleet["folder"])))}, {}
    if name == "rehearse":
        return request | {
            "commands": {each["id"]: ENGINES[each["engine"]].rehearsal(each["argv"]) for each in releases},
            "gpu_probes": gpu_probes(releases),
        }, {}
    if name in MEASURING:
        from ..measuring import steps

        return request | steps.request(host, run), {}
    if name == "prove_link":
        return {"peers": run.get("network", "fleet")[host.name]["link_peers"]}, {}
    if name == "pair" and settings.tokios:
        request |= {"url": settings.tokios.installer_url, "proxy": proxy_environment(settings)}
        return request, {"code": settings.tokios.pairing_code}
    if name != "switch":
        return request, {}
    if fleet["mode"] == "rollback":
        return request | {
            "releases": [{"id": each["id"]} for each in work["releases"]],
            "hold": True,
            "event": "rolled back",
        }, {}
    soak = settings.soak_seconds if host.name in fleet["canaries"] else 0
    request |= {"releases": work["releases"], "retry": fleet["retry"], "soak": soak}
    if settings.upgrade_gate and fleet["mode"] == "upgrade" and host.name in fleet["canaries"]:
        from ..measuring import options

        request["gate"] = options.gate(settings.upgrade_gate)
    request["recheck"] = [model for model, verb in work["changes"].items() if verb == "checked"]
    return request, {each["id"]: _left_out(host, each) for each in work["releases"]}


def _stable_line(failed: Doc) -> str:
    if "nightly" not in failed["image"]["name"] or "nightly" not in (image := Image.parse(failed["image"]["name"])).tag:
        return ""
    stable = dataclasses.replace(image, tag="latest").key
    override = f"{{{json.dumps(failed['name'])}: {{image: {json.dumps(stable)}}}}}"
    return f"This is a nightly image. To use the stable one, give the host:\n  sparkfleet_overrides: {override}"


def explain(result: Doc, work: Doc) -> str:
    model = result.get("model")
    lines = [f"{model}: {result['error']}" if model else result["error"]]
    if (found := diagnose(result.get("log") or "")).line:
        lines += [
            f"Log: {found.line}",
            *([f"Cause: {found.cause}"] if found.cause not in found.line else []),
            f"Fix: {found.advice}",
        ]
    if result.get("restore_error"):
        lines.append(f"The last good release did not come back either: {result['restore_error']}")
    elif result.get("restored"):
        lines.append(f"The last good release of {', '.join(result['restored'])} is back, and verified.")
    if result.get("quarantined"):
        lines.append(f"Release {result['release']} is quarantined; `sparkfleet logs --failed` shows its log.")
    if work.get("changes", {}).get(model) == "new":
        lines.append(_stable_line(next(each for each in work["releases"] if each["name"] == model)))
    return "\n".join(filter(None, lines))
