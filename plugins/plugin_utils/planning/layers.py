"""Merges a model's layers of settings. Every value remembers the layer that set it."""

import re
from dataclasses import dataclass, field
from typing import Any

from ..engines import Engine
from ..engines.base import TEMPLATE_PATH
from ..findings import BadInput, Findings
from . import arguments
from .schema import Layer

_OF_THE_MODEL = ("revision", "size", "geometry")
_WHOLE = (
    *("image", "model", "aliases", "port", "gpus", "chat_template", "thinking", "task", "mounts", "nodes"),
    *("draft_size", *_OF_THE_MODEL),
)


@dataclass
class Named:
    """A layer, what `plan` calls it, and the variable to name in a complaint."""

    label: str
    layer: Layer
    where: str


@dataclass
class Merged:
    values: dict[str, Any] = field(default_factory=dict)
    args: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    checks: dict[str, dict[str, Any]] = field(default_factory=dict)
    timeouts: dict[str, Any] = field(default_factory=dict)
    watchdog: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    allowed: set[str] = field(default_factory=set)

    def put(self, section: str, key: str, value: Any, label: str) -> None:
        place = key if section == "values" else f"{section}.{key}"
        if value is None or (section == "args" and value == []):
            getattr(self, section).pop(key, None)
            self.sources.pop(place, None)
        else:
            getattr(self, section)[key] = value
            self.sources[place] = label

    def put_flag(self, flag: str, keys: list[str], value: Any, label: str) -> None:
        self.put("args", flag, arguments.with_key(self.args.get(flag), keys, value), label)


def _merge_args(merged: Merged, named: Named, engine: Engine, findings: Findings) -> None:
    seen: dict[tuple[str, ...], Any] = {}
    # Whole values first, so that a dotted key in the same layer changes them.
    for name, given in sorted(named.layer.args.items(), key=lambda item: item[0].count(".")):
        try:
            flag, keys, value = arguments.normalise(engine, name, given)
            if seen.setdefault((flag, *keys), value) != value:
                raise BadInput(f"is given twice, in different spellings of --{flag}. Keep one.")
        except BadInput as error:
            joint = " " if str(error).startswith(("is ", "must ", "cannot ")) else ": "
            findings.error(f"{named.where}args.{name}{joint}{error}")
        else:
            merged.put_flag(flag, keys, value, named.label)


def _merge_env(merged: Merged, named: Named, engine: Engine, findings: Findings) -> None:
    for name, value in named.layer.env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            findings.error(f"{named.where}env has a name that is not letters, digits and _. Write NAME: value.")
        elif name in engine.environment(0):
            findings.error(f"{named.where}env.{name} is set by sparkfleet. Remove it; port is set beside env.")
        elif name == engine.key_variable and engine.is_managed:
            findings.error(f"{named.where}env.{name} is set by sparkfleet. Set sparkfleet_api_key.")
        else:
            merged.put("env", name, value, named.label)


def merge(layers: list[Named], engine: Engine, findings: Findings) -> Merged:
    merged = Merged()
    for named in layers:
        layer, given = named.layer, named.layer.model_fields_set
        if layer.model and layer.model != merged.values.get("model"):
            for key in _OF_THE_MODEL:
                merged.put("values", key, None, named.label)  # it was the other model's
        merged.allowed.update(layer.allow or [])
        for key in _WHOLE:
            if key in given:
                merged.put("values", key, getattr(layer, key), named.label)
        _merge_args(merged, named, engine, findings)
        _merge_env(merged, named, engine, findings)
        for key, flag in (("thinking", engine.template_arguments_flag), ("chat_template", engine.template_flag)):
            if key in given and not flag:
                findings.error(f"{named.where}{key} cannot be passed to this engine. Remove it.")
                given = given - {key}
        if "thinking" in given:
            merged.put_flag(engine.template_arguments_flag, ["enable_thinking"], layer.thinking, named.label)
        if "chat_template" in given:
            merged.put_flag(engine.template_flag, [], layer.chat_template and TEMPLATE_PATH, named.label)
        for name, check in layer.checks.items():
            merged.checks[name] = merged.checks.get(name, {}) | check.model_dump(exclude_unset=True, exclude_none=True)
        for section in ("timeouts", "watchdog"):
            if part := getattr(layer, section):
                getattr(merged, section).update(part.model_dump(exclude_unset=True))
    return merged
