"""Merges a model's layers of settings. Every value remembers the layer that set it."""

import re
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.contract.words import FreeForm
from ..engines import Engine
from ..engines.base import TEMPLATE_PATH
from ..findings import BadInput, Findings
from . import arguments
from .schema import Layer
from .values import PLACEHOLDER, REMOVABLE, LeftEmpty, has_placeholder

_OF_THE_MODEL = ("revision", "size", "size_on_disk", "heads", "geometry")
_WHOLE = (
    *("image", "model", "aliases", "port", "gpus", "chat_template", "thinking", "task", "mounts", "nodes"),
    *(
        "draft_size",
        "on_demand",
        "idle_minutes",
        "image_from",
        "patches",
        "command",
        "loras",
        "io_uring",
        *_OF_THE_MODEL,
    ),
)


@dataclass
class Named:
    """A layer, what `plan` calls it, and the variable to name in a complaint."""

    label: str
    layer: Layer
    where: str


@dataclass
class Merged:
    """A model's settings after all its layers."""

    # The entry's other keys that are set, such as model and port.
    values: FreeForm = field(default_factory=dict)
    args: FreeForm = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    # Only the keys that some layer has set, since they are hashed into the policy's id.
    checks: dict[str, FreeForm] = field(default_factory=dict)
    timeouts: dict[str, float] = field(default_factory=dict)
    watchdog: dict[str, float] = field(default_factory=dict)
    # The label of the layer that set each of `values`, `args.FLAG` and `env.NAME`.
    sources: dict[str, str] = field(default_factory=dict)
    allowed: set[str] = field(default_factory=set)
    # A warning for each setting that is gone because its key was left empty.
    emptied: dict[str, str] = field(default_factory=dict)

    def put(self, section: str, key: str, value: Any, label: str) -> None:
        """Set a key of `values`, `args` or `env`, or remove it with None."""
        place = key if section == "values" else f"{section}.{key}"
        if value is None or (section == "args" and value == []):
            getattr(self, section).pop(key, None)
            self.sources.pop(place, None)
        else:
            getattr(self, section)[key] = value
            self.sources[place] = label

    def put_flag(self, flag: str, keys: list[str], value: Any, label: str) -> None:
        """Set a flag, or the key inside its JSON that `keys` lead to."""
        self.put("args", flag, arguments.with_key(self.args.get(flag), keys, value), label)


def _note_emptied(merged: Merged, place: str, named: Named, source: str) -> None:
    merged.emptied[place] = (
        f"{named.where}{place} is left empty, which removes the value set by the {source}. "
        "Give it a value, or write null if you mean to remove it."
    )


def _merge_flag(merged: Merged, flag: str, keys: list[str], value: Any, named: Named, is_empty: bool) -> None:
    place = ".".join(["args", flag, *keys])
    before, source = merged.args.get(flag), merged.sources.get(f"args.{flag}", "")
    merged.put_flag(flag, keys, value, named.label)
    if not is_empty:
        merged.emptied.pop(place, None)
    elif merged.args.get(flag) != before:
        _note_emptied(merged, place, named, source)


def _merge_args(merged: Merged, named: Named, engine: Engine, findings: Findings) -> None:
    seen: dict[tuple[str, ...], Any] = {}
    # Whole values first, so that a dotted key in the same layer changes them.
    for name, given in sorted(named.layer.args.items(), key=lambda item: item[0].count(".")):
        is_empty = isinstance(given, LeftEmpty)
        try:
            flag, keys, value = arguments.normalise(engine, name, None if is_empty else given)
            if seen.setdefault((flag, *keys), value) != value:
                raise BadInput(f"is given twice, in different spellings of --{flag}. Keep one.")
        except arguments.BrokenJson as error:
            findings.error(f"{named.where}args.{name}: {error}")
        except BadInput as error:
            findings.error(f"{named.where}args.{name} {error}")
        else:
            _merge_flag(merged, flag, keys, value, named, is_empty)


def _merge_env(merged: Merged, named: Named, engine: Engine, findings: Findings) -> None:
    for name, value in named.layer.env.items():
        place = f"env.{name}"
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            findings.error(f"{named.where}env has a name that is not letters, digits and _. Write NAME: value.")
        elif name in engine.environment(0):
            findings.error(f"{named.where}{place} is set by sparkfleet. Remove it; port is set beside env.")
        elif name == engine.key_variable and engine.is_managed:
            findings.error(f"{named.where}{place} is set by sparkfleet. Set sparkfleet_api_key.")
        elif not isinstance(value, LeftEmpty):
            merged.emptied.pop(place, None)
            merged.put("env", name, value, named.label)
        elif name in merged.env:
            _note_emptied(merged, place, named, merged.sources[place])
            merged.put("env", name, None, named.label)


def _merge_values(merged: Merged, named: Named) -> None:
    layer = named.layer
    if layer.model and layer.model != merged.values.get("model"):
        for key in _OF_THE_MODEL:
            merged.put("values", key, None, named.label)  # it was the other model's
    for key in _WHOLE:
        if key in layer.model_fields_set:
            merged.put("values", key, getattr(layer, key), named.label)


def _merge_template(merged: Merged, named: Named, engine: Engine, findings: Findings) -> None:
    """Turn `thinking` and `chat_template` into the engine's flags."""
    layer = named.layer
    for key, flag, keys, value in (
        ("thinking", engine.template_arguments_flag, ["enable_thinking"], layer.thinking),
        ("chat_template", engine.template_flag, [], layer.chat_template and TEMPLATE_PATH),
    ):
        if key in layer.model_fields_set and flag:
            merged.put_flag(flag, keys, value, named.label)
        elif key in layer.model_fields_set:
            findings.error(f"{named.where}{key} cannot be passed to this engine. Remove it.")


def _merge_policy(merged: Merged, layer: Layer) -> None:
    merged.allowed.update(layer.allow or [])
    for name, check in layer.checks.items():
        merged.checks[name] = merged.checks.get(name, {}) | check.model_dump(exclude_unset=True, exclude_none=True)
    if layer.timeouts:
        merged.timeouts.update(layer.timeouts.model_dump(exclude_unset=True))
    if layer.watchdog:
        merged.watchdog.update(layer.watchdog.model_dump(exclude_unset=True))


def _check_placeholders(merged: Merged, layers: list[Named], findings: Findings) -> None:
    settings = dict(merged.values)
    for section in (*REMOVABLE, "checks"):
        settings |= {f"{section}.{key}": value for key, value in getattr(merged, section).items()}
    wheres = {named.label: named.where for named in layers}
    for place, value in settings.items():
        if has_placeholder(value):
            where = wheres.get(merged.sources.get(place, ""), "")
            findings.error(f"{where}{place} still has {PLACEHOLDER} in it. Put the real value in its place.")


def merge(layers: list[Named], engine: Engine, findings: Findings) -> Merged:
    """Merge the layers, the lowest first, and report what is wrong in them."""
    merged = Merged()
    for named in layers:
        _merge_values(merged, named)
        _merge_args(merged, named, engine, findings)
        _merge_env(merged, named, engine, findings)
        _merge_template(merged, named, engine, findings)
        _merge_policy(merged, named.layer)
    for warning in merged.emptied.values():
        findings.warn(warning)
    _check_placeholders(merged, layers, findings)
    return merged
