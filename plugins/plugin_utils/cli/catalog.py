"""sparkfleet recipes and sparkfleet fit: what would fit, before any host or download is involved."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import size
from ..findings import BadInput, Findings
from ..fit import drawing, review
from ..planning import hardware
from ..planning.catalog import Catalog
from ..planning.fleet import HostPlan, open_lock, plan_fleet
from ..planning.lockfile import Lock
from ..planning.model_pins import pin_model
from ..planning.schema import Recipe
from ..reading import parse_yaml
from ..tables import printable, table

_NAME = "model"


def recipe_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Recipe.model_json_schema()}
    # A check can also be its level alone.
    level = {"enum": ["fail", "warn", "off", True, False, None]}
    for layer in (schema, schema["$defs"]["Layer"]):
        checks = layer["properties"]["checks"]
        checks["additionalProperties"] = {"anyOf": [checks["additionalProperties"], level]}
        layer["properties"]["env"]["additionalProperties"] = {"type": ["string", "number", "boolean", "null"]}
    return json.dumps(schema, indent=1) + "\n"


def _setting(options: argparse.Namespace) -> tuple[Path, list[str]]:
    """The fleet folder, and the kinds of hardware to judge for: those asked for, the inventory's, or all."""
    folder, kinds = Path.cwd(), [name.lower() for name in options.hardware or []]
    if options.inventory or Path("ansible.cfg").exists():
        from . import inventory

        try:
            read = inventory.read(options, Findings())
        except BadInput:
            if options.inventory:
                raise
        else:
            folder = read.folder
            given = (str(read.variables[name].get("hardware") or "").lower() for name in read.within_limit)
            kinds = kinds or [name for name in dict.fromkeys(given) if name in hardware.names()]
    return folder, kinds or [name for name in hardware.names() if hardware.record(name)["gib"]]


def _plan(entry: Doc, kind: str, folder: Path, lock: Lock, findings: Findings) -> HostPlan:
    """On as many hosts as the entry asks for."""
    variables = {"hardware": kind, "models": {_NAME: entry}}
    model = plan_fleet({kind: variables}, folder, lock, Findings()).hosts[kind].models.get(_NAME)
    names = [kind, *(f"{kind} {number}" for number in range(2, model.node_count + 1 if model else 0))]
    return plan_fleet(dict.fromkeys(names, variables), folder, lock, findings).hosts[kind]


def _verdict(name: str, recipe: Recipe, kind: str, folder: Path, lock: Lock) -> Doc | None:
    if recipe.variants and kind not in recipe.variants:
        return None
    host = _plan({"recipe": name}, kind, folder, lock, findings := Findings())
    findings.raise_errors()
    review.review(host, lock, Findings())
    return host.models[_NAME].estimate


def recipes(options: argparse.Namespace) -> int:
    if options.schema:
        print(recipe_schema(), end="")
        return 0
    folder, kinds = _setting(options)
    for kind in set(kinds) - set(hardware.names()):
        raise BadInput(f"--hardware {kind} is not known. Use one of: {', '.join(hardware.names())}.")
    lock = open_lock(folder, Findings())
    catalog, found = Catalog(folder, lock), {}
    for name in sorted(catalog.bundled | catalog.own):
        try:
            recipe = catalog.recipe(name)
            fits = {kind: _verdict(name, recipe, kind, folder, lock) for kind in kinds}
        except BadInput as error:
            print(printable(f"warning: {name} is left out: {error}"), file=sys.stderr)
            continue
        keys = {"engine", "model", "size", "nodes", "description", "source", "min_version"}
        found[name] = {**recipe.model_dump(include=keys), "own": catalog.is_users(name), "fit": fits}
    rows = [
        [
            name + " (yours)" * each["own"],
            each["engine"] or "",
            size(each["size"]) if each["size"] else "",
            *(fit["verdict"] if fit else "-" for fit in each["fit"].values()),
            each["description"],
        ]
        for name, each in found.items()
    ]
    text = table(["Recipe", "Engine", "Weights", *kinds, "What it is"], rows)
    text += "\n\n-: it has no settings for that hardware. `sparkfleet fit RECIPE` shows the budget."
    print(json.dumps({"recipes": found}, indent=1) if options.json else text)
    return 0


def _entry(options: argparse.Namespace, catalog: Catalog) -> Doc:
    is_recipe = options.model.lower() in catalog.bundled | catalog.own or not {"/", ":"} & set(options.model)
    entry: Doc = {
        "recipe" if is_recipe and not options.engine else "model": options.model,
        "args": {},
        "env": {},
        "allow": ["fit"],
    }
    entry |= {key: value for key in ("engine", "nodes") if (value := getattr(options, key))}
    entry |= {"gpus": list(range(options.gpus))} if options.gpus else {}
    for setting in options.set:
        name, has_value, value = setting.partition("=")
        entry["env" if name.isupper() else "args"][name] = parse_yaml(value, f"--set {name}") if has_value else True
    return entry


def fit(options: argparse.Namespace) -> int:
    folder, kinds = _setting(options)
    lock, findings, found = open_lock(folder, Findings()), Findings(), {}
    entry = _entry(options, catalog := Catalog(folder, lock))
    variants = catalog.recipe(entry["recipe"]).variants if "recipe" in entry else {}
    for kind in kinds if options.hardware else [kind for kind in kinds if kind in variants] or kinds:
        host = _plan(entry, kind, folder, lock, findings)
        findings.raise_errors()
        for source in [] if options.offline else host.models[_NAME].downloads:
            try:
                lock.models[source.pin_key] = lock.models.get(source.pin_key) or pin_model(source, host, findings.warn)
            except BadInput as error:
                if not review.workload(host.models[_NAME], lock).weights:
                    raise
                findings.warn(f"{error} The recipe's own sizes are used.")
                options.offline = True
        host.models[_NAME].argv(lock)  # raises if the files cannot be chosen
        review.review(host, lock, reviewed := Findings())
        found[kind] = host.models[_NAME].estimate
        findings.items.extend(dataclasses.replace(each, model=None, level="warning") for each in reviewed.items)
    if options.json:
        print(json.dumps({"fit": found, "findings": [dataclasses.asdict(each) for each in findings.items]}, indent=1))
    else:
        blocks = [
            "\n  ".join(
                [
                    f"{options.model} on {kind}",
                    *drawing.lines(each),
                    *([f"fix    {each['fix']}"] if each.get("fix") else []),
                ]
            )
            for kind, each in found.items()
        ]
        print(printable("\n\n".join(filter(None, [*blocks, findings.text()]))))
    return int(all(each["verdict"] == "no" for each in found.values()))
