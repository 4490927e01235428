"""Judges the import of a Compose file by what real Compose and real bash make of it. It shares no code with import."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible_collections.sparkfleet.kit.plugins.plugin_utils.engines import ENGINES
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.command import convert

from . import real_bash

_ENGINE_IMAGE = re.compile(r"(?m)^\s+image:.*(vllm|llama[.-]?cpp|sglang)")
_FLAG = re.compile(r"--?([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
# An entry has keys of its own for these, or sparkfleet sets them.
_NOT_IN_ARGS = ("host", "api-key", "download-dir")


@dataclass
class Truth:
    engine: str
    flags: dict[str, list[str]]
    env: dict[str, str]
    # Each path and port in the container, with the host's.
    volumes: dict[str, str]
    ports: dict[str, str]


def starts_a_model(text: str) -> bool:
    return bool(re.search(r"(?m)^services:", text) and _ENGINE_IMAGE.search(text))


def _services(path: Path) -> list[dict[str, Any]]:
    if not (program := shutil.which("docker-compose")):
        raise SystemExit("Judging Compose files needs docker-compose on PATH. It needs no Docker daemon.")
    command = [program, "-f", str(path), "--profile", "*", "config", "--format", "json"]
    done = subprocess.run(command, env={"HOME": "/home/CHANGE-ME"}, capture_output=True, text=True)
    # It prints a Compose file, in which a dollar sign is doubled.
    return [] if done.returncode else list(json.loads(done.stdout.replace("$$", "$"))["services"].values())


def _flags(engine: str, words: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {"model": []}
    name = "model"
    for word in words:
        if match := _FLAG.fullmatch(word):
            flag, dot, keys = match[1].partition(".")
            name = ENGINES[engine].short_flags.get(flag, flag.replace("_", "-")) + dot + keys
            found[name] = found.get(name, []) if name in ("override-tensor", "override-kv") else []
            found[name] += [] if match[2] is None else [match[2]]
        else:
            found[name].append(word)
    return found


def _truth(service: dict[str, Any]) -> Truth | None:
    env = {name: value for name, value in (service.get("environment") or {}).items() if value is not None}
    entrypoint = service.get("entrypoint") or (["vllm", "serve"] if "vllm" in service["image"] else ["llama-server"])
    words = [word.replace("/app/llama-server", "llama-server") for word in entrypoint + (service.get("command") or [])]
    if words[0].endswith("sh") and words[1].endswith("c"):
        if not (calls := real_bash.calls(real_bash.FILES_EXIST + words[2], tuple(words[3:]), env)):
            return None
        words, env = calls[-1].words, calls[-1].env
    engine, arguments = ("vllm", words[2:]) if words[0] == "vllm" else ("llamacpp", words[1:])
    volumes, ports = _by_target(service.get("volumes"), "source"), _by_target(service.get("ports"), "published")
    return Truth(engine, _flags(engine, arguments), env, volumes, ports)


def _by_target(items: list[dict[str, Any]] | None, key: str) -> dict[str, str]:
    return {str(each["target"]): each.get(key, "") for each in items or []}


def _is_same_path(ours: str, real: str) -> bool:
    """Compares paths on the host, of which a placeholder stands for the start."""
    _, has_placeholder, end = ours.rpartition("CHANGE-ME")
    return ours == real or bool(has_placeholder and end and real.endswith(end))


def _is_same_value(ours: Any, real: list[str]) -> bool:
    if isinstance(ours, dict):
        return [ours] == [json.loads(each) for each in real]
    if ours is True:
        return not real
    values = ours if isinstance(ours, list) else [ours]
    return len(values) == len(real) and all(
        one == float(other) if isinstance(one, float) else str(one) == other
        for one, other in zip(values, real, strict=True)
    )


def _has_model(ours: str, model: str, truth: Truth) -> bool:
    targets = [target for target in truth.volumes if Path(model).is_relative_to(target)]
    if target := max(targets, key=len, default=""):
        return _is_same_path(ours, truth.volumes[target] + model.removeprefix(target))
    return ours == model


def _flag_checks(given: dict[str, Any], flags: dict[str, list[str]]) -> dict[str, bool]:
    args = {flag: value for flag, value in given.items() if value is not False}
    args |= {f"no-{flag}": True for flag, value in given.items() if value is False}
    return {
        f"--{flag}": flag in flags and flag in args and _is_same_value(args[flag], flags[flag]) for flag in flags | args
    }


def differences(name: str, entry: dict[str, Any], truth: Truth) -> list[str]:
    """Lists where an entry departs from the truth: in its model, names, port, flags, variables or mounts."""
    flags = {flag: values for flag, values in truth.flags.items() if flag not in _NOT_IN_ARGS}
    model, port = "".join(flags.pop("model")), "".join(flags.pop("port", [])) or next(iter(truth.ports), "8000")
    names = flags.pop("served-model-name", []) + [each for given in flags.pop("alias", []) for each in given.split(",")]
    checks = {
        "engine": entry["engine"] == truth.engine,
        "model": _has_model(entry["model"], model, truth),
        "names": not names or names == [name, *entry.get("aliases", [])],
        "port": str(entry.get("port", 8000)) == truth.ports.get(port, port),
    }
    checks |= _flag_checks(entry.get("args", {}), flags)
    for variable, value in entry.get("env", {}).items():
        checks[variable] = "lookup(" in value or truth.env.get(variable) == value
    for source, _, target in (mount.partition(":") for mount in entry.get("mounts", [])):
        checks[target] = _is_same_path(source, truth.volumes.get(target, ""))
    return [what for what, holds in checks.items() if not holds]


def outcome(path: Path) -> str:
    try:
        entries, notes = convert(path.read_text(), folder=path.parent)
    except BadInput as error:
        return f"refused: {' '.join(str(error).split())}"
    truths = [truth for service in _services(path) if (truth := _truth(service))]
    if len(truths) != len(entries):
        return f"not judged: it has {len(entries)} entries, and Compose and bash start {len(truths)} servers"
    pairs = zip(entries.items(), truths, strict=True)
    if wrong := [what for (name, entry), truth in pairs for what in differences(name, dict(entry), truth)]:
        return f"wrong: {', '.join(wrong)}"
    return "right, flagged as incomplete" if any("INCOMPLETE" in note for note in notes) else "right"
