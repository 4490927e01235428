"""Finds recipes and engine defaults: the user's own, then the lock file's copies, then the kit's."""

import filecmp
import functools
from pathlib import Path
from typing import Any

from ...module_utils.contract.words import FreeForm
from .. import kit
from ..findings import BadInput, nearest
from ..reading import parse_yaml, read_text
from . import hardware
from .lockfile import Lock
from .schema import Recipe, salvage
from .values import LEFT_EMPTY, REMOVABLE


def _files(folder: Path) -> dict[str, Path]:
    return {path.stem.lower(): path for path in sorted(folder.glob("*")) if path.suffix.lower() in (".yml", ".yaml")}


def _settled(value: Any, may_be_empty: bool = False) -> Any:
    """Turn LEFT_EMPTY into None, but for the keys of `args` and `env`, where the merge may warn of it."""
    if isinstance(value, list):
        return [_settled(item) for item in value]
    if isinstance(value, dict):
        return {
            key: item if may_be_empty and item is LEFT_EMPTY else _settled(item, key in REMOVABLE)
            for key, item in value.items()
        }
    return None if value is LEFT_EMPTY else value


def _recipe(document: Any, origin: str) -> Recipe:
    complaints: list[str] = []
    if not isinstance(document, dict):
        raise BadInput(f"{origin} must be a mapping with keys such as model and args.")
    recipe = salvage(Recipe, document, "", complaints.append)
    recipe.variants = {name.lower(): layer for name, layer in recipe.variants.items()}
    for name in set(recipe.variants) - set(hardware.names()):
        complaints.append(f"variants.{name} is not a known hardware. {nearest(name, hardware.names())}")
    if complaints:
        raise BadInput(f"{origin}: {' '.join(complaints)}")
    return recipe


@functools.cache
def bundled() -> dict[str, FreeForm]:
    """Return the kit's recipes as their files have them, by name."""
    return {name: kit.read_yaml(path) for name, path in _files(kit.ROOT / "recipes").items()}


@functools.cache
def bundled_naming(model: str) -> list[FreeForm]:
    """Return the kit's recipes that mention a model. Every run asks, and this spares it parsing the others."""
    paths = _files(kit.ROOT / "recipes").values()
    return [kit.read_yaml(path) for path in paths if model.lower() in path.read_text(encoding="utf-8").lower()]


class Catalog:
    """A fleet's recipes. What it takes from the kit it copies into the lock file, so a newer kit restarts nothing."""

    def __init__(self, folder: Path, lock: Lock) -> None:
        self.folder, self.lock = folder, lock
        self.own = _files(folder / ".recipes") | _files(folder / "recipes")
        self.bundled = _files(kit.ROOT / "recipes")
        self._recipes: dict[str, Recipe] = {}
        self._defaults: dict[str, Recipe] = {}

    def recipe(self, name: str) -> Recipe:
        name = name.lower()
        if name not in self._recipes:
            self._recipes[name] = self._find(name)
        return self._recipes[name]

    def is_users(self, name: str) -> bool:
        """Say whether the user wrote or changed a recipe. In a clone, the fleet folder has the bundled ones too."""
        own, bundled = self.own.get(name), self.bundled.get(name)
        return bool(own and not (bundled and filecmp.cmp(own, bundled, shallow=False)))

    def _find(self, name: str) -> Recipe:
        if path := self.own.get(name):
            return _recipe(_settled(parse_yaml(read_text(path), str(path), LEFT_EMPTY)), str(path))
        if name not in self.lock.recipes:
            if name not in self.bundled:
                advice = nearest(name, self.own | self.bundled, "`sparkfleet recipes` lists them.")
                raise BadInput(f"there is no recipe {name}. {advice}")
            self.lock.recipes[name] = parse_yaml(read_text(self.bundled[name]), name)
        return _recipe(self.lock.recipes[name], f"the recipe {name} in the lock file")

    def defaults(self, engine: str) -> Recipe:
        if engine not in self._defaults:
            document = self.lock.engines.setdefault(engine, kit.data("engines")[engine])
            self._defaults[engine] = _recipe(document, f"the defaults of {engine} in the lock file")
        return self._defaults[engine]
