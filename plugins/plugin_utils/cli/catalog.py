"""sparkfleet recipes and sparkfleet fit: what would fit, before any host or download is involved."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path

from ...module_utils.contract.units import size
from ...module_utils.contract.words import FreeForm
from ..findings import BadInput, Findings
from ..fit import drawing, review
from ..planning import hardware
from ..planning.budget import Budget, Verdict
from ..planning.catalog import Catalog
from ..planning.fleet import HostPlan, open_lock, plan_fleet
from ..planning.lockfile import Lock
from ..planning.model_pins import pin_model
from ..planning.schema import Recipe
from ..planning.values import LEFT_EMPTY
from ..reading import parse_yaml
from ..tables import printable, table

_NAME = "model"


def recipe_schema() -> str:
    """Write the JSON Schema of a recipe, for editors."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Recipe.model_json_schema()}
    # A check can also be its level alone.
    level = {"enum": ["fail", "warn", "off", True, False, None]}
    for layer in (schema, schema["$defs"]["Layer"]):
        checks = layer["properties"]["checks"]
        checks["additionalProperties"] = {"anyOf": [checks["additionalProperties"], level]}
        layer["properties"]["env"]["additionalProperties"] = {"type": ["string", "number", "boolean", "null"]}
    return json.dumps(schema, indent=1) + "\n"


@dataclasses.dataclass
class _Fleet:
    """The fleet that a model is judged for, or the working folder if there is none."""

    folder: Path
    # The kinds of hardware to judge for: those asked for, the inventory's, or all.
    kinds: list[str]
    # The variables of the inventory's first host of each kind.
    hosts: dict[str, FreeForm]
    lock: Lock

    def plan(self, entry: FreeForm, kind: str, findings: Findings) -> HostPlan:
        """Plan an entry on as many hosts of a kind as it asks for, and return the first."""
        host = self.hosts.get(kind, {})
        variables = {"hardware": kind, "models": {_NAME: entry}}
        if "memory_floor_gib" in host:
            variables["memory_floor_gib"] = host["memory_floor_gib"]
        model = plan_fleet({kind: variables}, self.folder, self.lock, Findings()).hosts[kind].models.get(_NAME)
        names = [kind, *(f"{kind} {number}" for number in range(2, model.node_count + 1 if model else 0))]
        return plan_fleet(dict.fromkeys(names, variables), self.folder, self.lock, findings).hosts[kind]


def _warn(text: str) -> None:
    print(printable(f"warning: {text}"), file=sys.stderr)


def _inventory(options: argparse.Namespace) -> tuple[Path, dict[str, FreeForm]]:
    """Return the fleet folder, and the variables of the first host of each kind of hardware."""
    if not (options.inventory or Path("ansible.cfg").exists()):
        return Path.cwd(), {}
    from . import fleet_folder, inventory

    try:
        read = inventory.read(options, Findings())
    except BadInput as error:
        if options.inventory:
            raise
        if not isinstance(error, fleet_folder.Missing):
            _warn(f"{error} It is left out.")
        return Path.cwd(), {}
    hosts: dict[str, FreeForm] = {}
    for variables in (read.variables[name] for name in read.within_limit):
        hosts.setdefault(str(variables.get("hardware")).lower(), variables)
    return read.folder, {kind: each for kind, each in hosts.items() if kind in hardware.names()}


def _fleet(options: argparse.Namespace) -> _Fleet:
    asked = [name.lower() for name in options.hardware or []]
    for kind in set(asked) - set(hardware.names()):
        raise BadInput(f"--hardware {kind} is not known. Use one of: {', '.join(hardware.names())}.")
    folder, hosts = _inventory(options)
    kinds = asked or list(hosts) or [name for name in hardware.names() if hardware.record(name)["gib"]]
    lock = open_lock(folder, findings := Findings())
    for finding in findings.items:
        _warn(f"{finding.message} Its pins are left out.")
    return _Fleet(folder, kinds, hosts, lock)


@dataclasses.dataclass
class _Listed:
    name: str
    recipe: Recipe
    is_users: bool
    # For each kind of hardware; None where the recipe has no settings for it.
    fits: dict[str, Budget | None]

    def row(self) -> list[str]:
        return [
            f"{self.name} (yours)" if self.is_users else self.name,
            self.recipe.engine or "",
            size(self.recipe.size) if self.recipe.size else "",
            *(fit["verdict"] if fit else "-" for fit in self.fits.values()),
            self.recipe.description,
        ]

    def document(self) -> dict[str, object]:
        keys = {"engine", "model", "size", "nodes", "description", "source", "min_version"}
        return {**self.recipe.model_dump(include=keys), "own": self.is_users, "fit": self.fits}


def _recipe_budget(name: str, recipe: Recipe, kind: str, fleet: _Fleet) -> Budget | None:
    if recipe.variants and kind not in recipe.variants:
        return None
    host = fleet.plan({"recipe": name}, kind, findings := Findings())
    findings.raise_errors()
    review.review(host, fleet.lock, Findings())
    return host.models[_NAME].estimate


def recipes(options: argparse.Namespace) -> int:
    """List the recipes, each with its verdict on each kind of hardware."""
    if options.schema:
        print(recipe_schema(), end="")
        return 0
    fleet, listed = _fleet(options), []
    catalog = Catalog(fleet.folder, fleet.lock)
    for name in sorted(catalog.bundled | catalog.own):
        try:
            recipe = catalog.recipe(name)
            fits = {kind: _recipe_budget(name, recipe, kind, fleet) for kind in fleet.kinds}
        except BadInput as error:
            _warn(f"{name} is left out: {error}")
        else:
            listed.append(_Listed(name, recipe, catalog.is_users(name), fits))
    if options.json:
        print(json.dumps({"recipes": {each.name: each.document() for each in listed}}, indent=1))
    else:
        print(table(["Recipe", "Engine", "Weights", *fleet.kinds, "What it is"], [each.row() for each in listed]))
        print("\n-: it has no settings for that hardware. `sparkfleet fit RECIPE` shows the budget.")
    return 0


def _entry(options: argparse.Namespace, catalog: Catalog) -> FreeForm:
    """Write the entry that the options stand for, as an inventory would have it."""
    is_recipe = options.model.lower() in catalog.bundled | catalog.own or not {"/", ":"} & set(options.model)
    key = "recipe" if is_recipe and not options.engine else "model"
    entry: FreeForm = {key: options.model, "args": {}, "env": {}, "allow": ["fit"]}
    entry |= {key: value for key in ("engine", "nodes") if (value := getattr(options, key))}
    if options.gpus:
        entry["gpus"] = list(range(options.gpus))
    for setting in options.set:
        name, has_value, text = setting.partition("=")
        value = parse_yaml(text, f"--set {name}") if has_value else True
        entry["env" if name.isupper() else "args"][name] = LEFT_EMPTY if has_value and not text.strip() else value
    return entry


def _pin(host: HostPlan, lock: Lock, findings: Findings) -> bool:
    """Ask the hub for the sizes that the lock file lacks. False if it did not answer, and a recipe's will do."""
    model = host.models[_NAME]
    try:
        for source in model.downloads:
            if source.pin_key not in lock.models:
                lock.models[source.pin_key] = pin_model(source, host, findings.warn)
    except BadInput as error:
        if not review.workload(model, lock).weights:
            raise
        findings.warn(f"{error} The recipe's own sizes are used.")
        return False
    return True


def _budgets(options: argparse.Namespace, findings: Findings) -> dict[str, Budget]:
    """Judge the model on each kind of hardware. Nothing is deployed, so a trap is only a warning."""
    fleet, budgets, is_online = _fleet(options), {}, not options.offline
    entry = _entry(options, catalog := Catalog(fleet.folder, fleet.lock))
    variants = catalog.recipe(entry["recipe"]).variants if "recipe" in entry else {}
    suited = [kind for kind in fleet.kinds if kind in variants]
    for kind in suited if suited and not options.hardware else fleet.kinds:
        host = fleet.plan(entry, kind, findings)
        findings.raise_errors()
        is_online = is_online and _pin(host, fleet.lock, findings)
        host.models[_NAME].argv(fleet.lock)  # raises if the files cannot be chosen
        review.review(host, fleet.lock, reviewed := Findings())
        budgets[kind] = host.models[_NAME].estimate
        findings.items.extend(dataclasses.replace(each, model=None, level="warning") for each in reviewed.items)
    return budgets


def _block(title: str, budget: Budget) -> str:
    lines = [title, *drawing.lines(budget)]
    if budget.get("fix"):
        lines.append(f"fix    {budget['fix']}")
    return "\n  ".join(lines)


def fit(options: argparse.Namespace) -> int:
    """Show a model's memory budget. The status is 1 if it fits on none of the hardware."""
    budgets = _budgets(options, findings := Findings())
    if options.json:
        print(json.dumps({"fit": budgets, "findings": [dataclasses.asdict(each) for each in findings.items]}, indent=1))
    else:
        blocks = [_block(f"{options.model} on {kind}", each) for kind, each in budgets.items()]
        print(printable("\n\n".join(filter(None, [*blocks, findings.text()]))))
    return int(all(each["verdict"] == Verdict.NO for each in budgets.values()))
