"""Plans one model on one host: finds its engine and its layers, merges them, and reports what is wrong."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from ...module_utils.contract.units import GIB, size
from ..engines import ENGINES, Engine, default_for
from ..engines.base import LORA, TEMPLATE_PATH, Problem, Source, model_source
from ..findings import BadInput, Findings, nearest
from ..reading import read_text
from . import layers, own_checks, patches
from .catalog import Catalog, bundled
from .hardware import record
from .layers import Merged, Named
from .model import ModelPlan
from .references import NO_IMAGE, Image
from .schema import Entry, Recipe

T = TypeVar("T")
# Recipes whose names start with so many like letters are taken to be for one family of models.
_FAMILY_LETTERS = 9


def _with_variant(label: str, recipe: Recipe, hardware: str) -> list[Named]:
    stack = [Named(label, recipe, f"{label}: ")]
    if variant := recipe.variants.get(hardware):
        stack.append(Named(f"{label} for {hardware}", variant, f"{label}: variants.{hardware}."))
    return stack


def _topmost(stack: list[Named], key: str) -> str:
    """Return the text that the highest layer gives a key, or nothing."""
    given = [getattr(named.layer, key, "") for named in reversed(stack)]
    return next(filter(None, given), "")


def _engine(stack: list[Named], recipe_name: str) -> Engine:
    stated = [re.sub(r"[._-]", "", named.layer.engine) for named in stack if named.layer.engine]
    if not stated and _topmost(stack, "command"):
        return ENGINES["container"]
    if not stated:
        return default_for(_topmost(stack, "model"))
    name = stated[-1]
    if name not in ENGINES:
        raise BadInput(f"engine {name} is not known. {nearest(name, ENGINES)}")
    if recipe_name and stated[0] != name:
        raise BadInput(
            f"the recipe {recipe_name} is for {stated[0]}, whose flags {name} does not take. Remove one of them."
        )
    return ENGINES[name]


def _stack(own: list[Named], hardware: str, catalog: Catalog) -> tuple[Engine, list[Named]]:
    """Find the engine, and put its defaults and the recipe beneath the user's own layers."""
    stack = own
    if name := _topmost(own, "recipe"):
        stack = _with_variant(f"recipe {name}", catalog.recipe(name), hardware) + own
    engine = _engine(stack, name)
    return engine, _with_variant(f"{engine.name} defaults", catalog.defaults(engine.name), hardware) + stack


def _unsuited(name: str, recipe: Recipe, kind: str) -> str:
    """Say why a recipe does not suit some hardware, and which might."""
    text = f"the recipe {name} has settings for {', '.join(recipe.variants)}, and none for {kind}"
    if recipe.size and 0 < (gib := record(kind)["gib"]) < recipe.size / GIB + 2:
        text += f", whose {gib:g} GiB of memory do not fit its {size(recipe.size)} of weights and a KV cache"
    family = name.lower()[:_FAMILY_LETTERS]
    kin = [other for other, each in bundled().items() if other[:_FAMILY_LETTERS] == family and kind in each["variants"]]
    advice = f"Choose another, such as {' or '.join(kin[:3])}" if kin else "Choose another from `sparkfleet recipes`"
    return f"{text}. {advice}; or try it with args of your own and allow: [fit]."


def _read(merged: Merged, key: str, parse: Callable[[Any], T], problems: list[Problem]) -> T | None:
    """Parse one setting. The result is None if it is not set, or if it is wrong and so joins the problems."""
    if key not in merged.values:
        return None
    try:
        return parse(merged.values[key])
    except BadInput as error:
        problems.append(Problem(key, str(error)))
        return None


def _adapters(given: dict[str, str], engine: Engine, merged: Merged) -> dict[str, Source]:
    """Parse `loras`, and add their flags and their check to the settings."""
    sources = {name: replace(model_source(text), role=LORA) for name, text in sorted(given.items())}
    if sources:
        for flag, value in engine.lora_flags(sources).items():
            merged.put("args", flag, value, merged.sources["loras"])
        merged.checks.setdefault("loras", {})
    return sources


def _from_settings(name: str, engine: Engine, merged: Merged, catalog: Catalog, findings: Findings) -> ModelPlan | None:
    """Parse the merged settings, and report each problem under the variable that caused it."""

    def read_template(path: str) -> str:
        return read_text(catalog.folder / os.path.expanduser(path))

    problems: list[Problem] = []
    image: Image | None = NO_IMAGE
    if engine.is_managed:
        image = _read(merged, "image", Image.parse, problems)
    else:
        merged.values = {"model": name, **merged.values, "image": ""}
    source = _read(merged, "model", engine.source, problems)
    template = _read(merged, "chat_template", read_template, problems)
    folders = _read(merged, "patches", lambda given: [patches.read(each, catalog.folder) for each in given], problems)
    loras = _read(merged, "loras", lambda given: _adapters(given, engine, merged), problems)
    problems += engine.entry_problems(merged.values | {"name": name})
    problems += engine.problems(merged.args, source or Source()) + own_checks.problems(merged)
    for key, needed in (("model", "a model"), ("image", "an image")):
        if key not in merged.values:
            problems.append(Problem(key, f"it needs a recipe or {needed}."))
    for problem in problems:
        variable = "sparkfleet_overrides" if merged.sources.get(problem.key) == "override" else "sparkfleet_models"
        findings.error(f"{variable}.{name}: {problem.text}")
    if not (image and source):
        return None
    source = replace(source, revision=merged.values.get("revision", "main"))
    files = {} if template is None else {TEMPLATE_PATH: template}
    return ModelPlan(name, engine.name, merged, image, source, files, patches=folders or [], loras=loras or {})


def plan_model(
    name: str, entry: Entry, override: Entry | None, hardware: str, catalog: Catalog, findings: Findings
) -> ModelPlan | None:
    """Plan one model. The result is None if the entry is too broken to plan; the findings then say why."""
    own = [Named("entry", entry, f"sparkfleet_models.{name}.")]
    if override:
        own.append(Named("override", override, f"sparkfleet_overrides.{name}."))
    try:
        engine, stack = _stack(own, hardware, catalog)
    except BadInput as error:
        findings.error(f"sparkfleet_models.{name}: {error}")
        return None
    merged = layers.merge(stack, engine, findings)
    own_checks.rename_clashes(merged, findings)
    model = _from_settings(name, engine, merged, catalog, findings)
    if model and (recipe_name := _topmost(own, "recipe")):
        model.recipe = recipe = catalog.recipe(recipe_name)
        if recipe.variants and hardware not in recipe.variants and "fit" not in merged.allowed:
            findings.error(f"sparkfleet_models.{name}: {_unsuited(recipe_name, recipe, hardware)}")
            merged.allowed.add("fit")  # its budget is still drawn, with no second message
    return model
