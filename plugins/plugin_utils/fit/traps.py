"""Applies the rules of data/traps.yml to one model."""

import re
from typing import Any

from ...module_utils.contract.legacy import Doc
from .. import kit
from ..findings import Findings, nearest
from ..planning import hardware
from ..planning.fleet import HostPlan
from ..planning.model import ModelPlan

Version = tuple[int, ...]


def _numbers(text: Any) -> Version:
    return tuple(map(int, re.findall(r"[0-9]{1,9}", str(text))))


def engine_version(model: ModelPlan) -> str:
    """As far as the image's tag tells. A moving tag, or someone's own build, does not."""
    for each in kit.data("traps")["versions"]:
        if each["engine"] == model.engine_name and (match := re.search(each["image"], model.image.key)):
            return str(each.get("version") or match[1])
    return ""


def _text(value: Any) -> str:
    return value if isinstance(value, str) else kit.canonical(value)


def _holds(value: Any, condition: Any) -> bool:
    if not isinstance(condition, dict):
        return bool(value == condition)
    is_number = isinstance(value, int | float)
    tests = {
        "given": lambda wanted: (value is not None) == wanted,
        "matches": lambda pattern: value is not None and re.search(pattern, _text(value), re.IGNORECASE),
        "lacks": lambda pattern: value is not None and not re.search(pattern, _text(value), re.IGNORECASE),
        "is_not": lambda other: value != other,
        "above": lambda limit: is_number and value > limit,
        "before": lambda limit: bool(value) and _numbers(value) < _numbers(limit),
        "not_before": lambda limit: not value or _numbers(value) >= _numbers(limit),
    }
    return all(tests[name](argument) for name, argument in condition.items())


def _subject(host: HostPlan, model: ModelPlan, gpu_count: int | None) -> Doc:
    version, oldest = engine_version(model), model.recipe and model.recipe.min_version
    needed = model.engine.ranks(model.merged.args) // model.node_count if host.devices(model) else 0
    return {
        "engine": model.engine_name,
        "hardware": None if host.assumed else host.hardware,
        "architecture": None if host.assumed else hardware.record(host.hardware)["architecture"],
        "name": model.name,
        "model": model.merged.values["model"],
        "renamed": model.merged.values["model"] not in model.names,
        "image": model.image.key,
        "version": version or None,
        "min_version": oldest,
        "too_old": bool(version and oldest and _numbers(version) < _numbers(oldest)),
        "gpus_needed": needed,
        "gpus": gpu_count,
        "gpus_lacking": needed - gpu_count if gpu_count else None,
        **{f"args.{flag}": value for flag, value in model.merged.args.items()},
    }


def check(host: HostPlan, model: ModelPlan, gpu_count: int | None, is_running: bool, findings: Findings) -> None:
    subject, rules, allowed = _subject(host, model, gpu_count), kit.data("traps")["rules"], model.merged.allowed
    known = {"fit", *(rule["id"] for rule in rules)}
    for name in sorted(allowed - known):
        findings.error(f"sparkfleet_models.{model.name}.allow has {name}. {nearest(name, known)}")
    for rule in rules:
        if rule["id"] not in allowed and all(_holds(subject.get(key), each) for key, each in rule["when"].items()):
            message = re.sub(r"<([\w.-]+)>", lambda match: _text(subject[match[1]]), rule["message"])
            message += f" See {rule['source']}; allow: [{rule['id']}] overrules this."
            if rule.get("level") == "error" and not is_running:
                findings.error(message, final=True)
            else:
                findings.warn(message)
