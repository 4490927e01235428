"""Plans one model on one host."""

import functools
import os
import re
import shlex
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils.contract.units import GIB, size
from ...module_utils.endpoint.checks import CHECKS
from .. import kit
from ..engines import ENGINES, Engine
from ..engines.base import TEMPLATE_PATH, Source
from ..findings import BadInput, Findings, nearest
from ..reading import read_text
from . import arguments, layers
from .budget import Budget
from .catalog import Catalog, bundled
from .hardware import record
from .layers import Merged, Named
from .lockfile import FilePin, Lock
from .references import NO_IMAGE, Image
from .schema import Entry, Recipe, Vaulted

SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|APIKEY|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
_split = functools.lru_cache(maxsize=256)(shlex.split)


@dataclass
class Members:
    """The hosts that share one model, the leader first, and their addresses on the link."""

    hosts: list[str]
    addresses: list[str]
    rank: int
    # All that they have in common.
    shared: list[Any]


@dataclass
class ModelPlan:
    name: str
    engine_name: str
    merged: Merged
    image: Image
    source: Source
    files: dict[str, str]
    port: int = 0
    recipe: Recipe | None = None
    members: Members | None = None
    # What `fit` found, once it has looked.
    estimate: Budget = field(default_factory=Budget)

    @property
    def engine(self) -> Engine:
        return ENGINES[self.engine_name]

    @property
    def slug(self) -> str:
        return kit.slug(self.name)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([self.name, *self.merged.values.get("aliases", [])]))

    @property
    def slots(self) -> int:
        return self.engine.slot_count(self.merged.args, self.merged.env)

    @property
    def task(self) -> str:
        return self.merged.values.get("task", "chat")

    @property
    def node_count(self) -> int:
        nodes = self.merged.values.get("nodes", 1)
        return nodes if isinstance(nodes, int) else len(nodes)

    @property
    def is_worker(self) -> bool:
        return bool(self.members and self.members.rank)

    @property
    def pin_key(self) -> str:
        return self.source.pin_key

    @property
    def companions(self) -> dict[str, Source]:
        return self.engine.companions(self.merged.args, self.merged.env, self.source)

    @property
    def downloads(self) -> list[Source]:
        return [each for each in (self.source, *self.companions.values()) if each.repository]

    @property
    def host_paths(self) -> list[str]:
        mounted = [each.partition(":")[0] for each in self.merged.values.get("mounts", [])]
        return [path for path in (self.source.path, *mounted) if path]

    @property
    def env(self) -> dict[str, str]:
        return self.merged.env | self.engine.environment(self.port)

    @property
    def secret_env(self) -> dict[str, str]:
        env = self.merged.env.items()
        return {name: value for name, value in env if isinstance(value, Vaulted) or SECRET_NAME.search(name)}

    def weights(self, lock: Lock, source: Source | None = None) -> list[FilePin]:
        """Empty for a path on the host, and while the lock has no pin."""
        source = source or self.source
        if not source.repository or not (pin := lock.models.get(source.pin_key)):
            return []
        by_path = {file.path: file for file in pin.files}
        return [by_path[path] for path in self.engine.choose_files(list(by_path), source)]

    def flags(self, lock: Lock | None = None) -> dict[str, list[str]]:
        """Sorted, so that the order in which they were written is no part of a release."""
        args = dict(sorted(self.merged.args.items()))
        for flag, source in self.companions.items():
            files = [file.path for file in self.weights(lock, source)] if lock else []
            args[flag] = self.engine.companion_value(args[flag], source, files)
        return {flag: self.engine.words(flag, arguments.as_text(value)) for flag, value in args.items()}

    def argv(self, lock: Lock) -> list[str]:
        if not self.engine.is_managed:
            return []
        model = self.engine.model_argument(self.source, [file.path for file in self.weights(lock)])
        values = {"model": model, "names": self.names, "port": self.port, "flags": self.flags(lock).values()}
        return list(_split(kit.render(f"serve/{self.engine_name}.j2", traits=self.engine.traits, **values)))


def _with_variant(label: str, recipe: Recipe, hardware: str) -> list[Named]:
    stack = [Named(label, recipe, f"{label}: ")]
    if variant := recipe.variants.get(hardware):
        stack.append(Named(f"{label} for {hardware}", variant, f"{label}: variants.{hardware}."))
    return stack


def _topmost(stack: list[Named], key: str) -> Any:
    return next((value for named in reversed(stack) if (value := getattr(named.layer, key, None))), None)


def _stack(own: list[Named], hardware: str, catalog: Catalog) -> tuple[str, list[Named]]:
    stack = list(own)
    if name := _topmost(own, "recipe"):
        recipe = catalog.recipe(name)
        stack = _with_variant(f"recipe {name}", recipe, hardware) + stack
    engines = [re.sub(r"[._-]", "", named.layer.engine) for named in stack if named.layer.engine]
    engine = engines[-1] if engines else "llamacpp" if "gguf" in str(_topmost(stack, "model")).lower() else "vllm"
    if engine not in ENGINES:
        raise BadInput(f"engine {engine} is not known. {nearest(engine, ENGINES)}")
    if name and engines and engines[0] != engine:
        raise BadInput(
            f"the recipe {name} is for {engines[0]}, whose flags {engine} does not take. Remove one of them."
        )
    return engine, _with_variant(f"{engine} defaults", catalog.defaults(engine), hardware) + stack


def _unsuited(name: str, recipe: Recipe, kind: str) -> str:
    text = f"the recipe {name} has settings for {', '.join(recipe.variants)}, and none for {kind}"
    if recipe.size and 0 < (gib := record(kind)["gib"]) < recipe.size / GIB + 2:
        text += f", whose {gib:g} GiB of memory do not fit its {size(recipe.size)} of weights and a KV cache"
    kin = [other for other, each in bundled().items() if other[:9] == name.lower()[:9] and kind in each["variants"]]
    advice = f"Choose another, such as {' or '.join(kin[:3])}" if kin else "Choose another from `sparkfleet recipes`"
    return f"{text}. {advice}; or try it with args of your own and allow: [fit]."


def _check_problems(merged: Merged) -> list[str]:
    return [
        f"checks.{name} is not a built-in check. {nearest(name, CHECKS)} One of your own needs prompt and expect."
        for name, check in merged.checks.items()
        if name not in CHECKS and check.get("level") != "off" and not (check.get("prompt") and check.get("expect"))
    ]


def plan_model(
    name: str, entry: Entry, override: Entry | None, hardware: str, catalog: Catalog, findings: Findings
) -> ModelPlan | None:
    """None if the entry is too broken to plan; the findings then say why."""
    own = [Named("entry", entry, f"sparkfleet_models.{name}.")]
    own += [Named("override", override, f"sparkfleet_overrides.{name}.")] if override else []
    try:
        engine, stack = _stack(own, hardware, catalog)
    except BadInput as error:
        findings.error(f"sparkfleet_models.{name}: {error}")
        return None
    merged, problems = layers.merge(stack, ENGINES[engine], findings), []

    def attempt(read: Any, key: str) -> Any:
        try:
            return read(merged.values[key]) if key in merged.values else None
        except BadInput as error:
            problems.append(str(error))
            return None

    if not ENGINES[engine].is_managed:
        merged.values = {"model": name, **merged.values, "image": ""}
    image = attempt(Image.parse, "image") if ENGINES[engine].is_managed else NO_IMAGE
    source = attempt(ENGINES[engine].source, "model")
    template = attempt(lambda path: read_text(catalog.folder / os.path.expanduser(path)), "chat_template")
    problems += ENGINES[engine].problems(merged.args, source or Source()) + _check_problems(merged)
    problems += [f"it needs a recipe or a {key}." for key in ("model", "image") if key not in merged.values]
    for problem in problems:
        key = problem.split()[0]
        variable = "sparkfleet_overrides" if merged.sources.get(key) == "override" else "sparkfleet_models"
        findings.error(f"{variable}.{name}: {problem}")
    if not (image and source):
        return None
    source = replace(source, revision=merged.values.get("revision", "main"))
    recipe = catalog.recipe(chosen) if (chosen := _topmost(own, "recipe")) else None
    if recipe and recipe.variants and hardware not in recipe.variants and "fit" not in merged.allowed:
        findings.error(f"sparkfleet_models.{name}: {_unsuited(chosen, recipe, hardware)}")
        merged.allowed.add("fit")  # its budget is still drawn, with no second message
    files = {} if template is None else {TEMPLATE_PATH: template}
    return ModelPlan(name, engine, merged, image, source, files, recipe=recipe)
