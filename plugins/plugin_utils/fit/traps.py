"""Applies the rules of data/traps.yml to one model."""

import re
from typing import Any, NotRequired, TypedDict, cast

from ...module_utils.contract.words import FreeForm
from .. import kit
from ..findings import Findings, nearest
from ..planning import catalog, hardware
from ..planning.fleet import HostPlan
from ..planning.model import ModelPlan
from ..planning.schema import Geometry


class ImageVersion(TypedDict):
    engine: str
    image: str
    version: NotRequired[str]


class Family(TypedDict):
    model: str
    vllm: NotRequired[str]
    parsers: list[str]


class Rule(TypedDict):
    id: str
    level: NotRequired[str]
    # A value of the subject by its name, and what must hold of it.
    when: FreeForm
    message: str
    source: str


class Table(TypedDict):
    versions: list[ImageVersion]
    families: dict[str, Family]
    rules: list[Rule]


def _table() -> Table:
    return cast(Table, kit.data("traps"))


def _numbers(version: object) -> tuple[int, ...]:
    """Make a version comparable. 0.24 is 0.24.0."""
    numbers = [int(each) for each in re.findall(r"[0-9]{1,9}", str(version))]
    return (*numbers, *[0] * (3 - len(numbers)))


def _image_name(model: ModelPlan) -> str:
    """Name the image with its tag, also where a digest follows that."""
    image = model.image
    name = image.path if image.registry == "docker.io" else f"{image.registry}/{image.path}"
    return image.key if image.digest and image.tag == "latest" else f"{name}:{image.tag}"


def engine_version(model: ModelPlan) -> str:
    """Read the engine's version from the image's tag. A moving tag, or someone's own build, gives none."""
    for each in _table()["versions"]:
        if each["engine"] == model.engine_name and (match := re.search(each["image"], _image_name(model))):
            return str(each.get("version") or match[1])
    return ""


def _family(model: ModelPlan) -> str:
    """Name the model's family. A name with two, as a distilled model has, does not tell which it is built on."""
    name = model.merged.values["model"]
    found = [family for family, each in _table()["families"].items() if re.search(each["model"], name, re.IGNORECASE)]
    return found[0] if len(found) == 1 else ""


def _oldest_engine(model: ModelPlan, family: Family | None) -> str:
    """Find the oldest version that runs it, by its recipe, the bundled recipes for the same model, and its family."""
    repository = model.source.repository.lower()
    stated = [
        recipe["min_version"]
        for recipe in catalog.bundled_naming(repository.rpartition("/")[2])
        if recipe["engine"] == model.engine_name and "min_version" in recipe
        if model.engine.source(recipe["model"]).repository.lower() == repository
    ]
    # Those that ask for more than the least do so for their own flags.
    needs = [min(stated, key=_numbers, default="")]
    if family and model.engine_name == "vllm":
        needs.append(family.get("vllm", ""))
    if model.recipe:
        needs.append(model.recipe.min_version or "")
    return max(needs, key=_numbers)


def _flags(model: ModelPlan) -> FreeForm:
    """Name each flag as args.FLAG, and each key of a flag's JSON as args.FLAG.KEY."""
    found = {f"args.{flag}": value for flag, value in model.merged.args.items()}
    documents = {name: value for name, value in found.items() if isinstance(value, dict)}
    return found | {f"{name}.{key}": item for name, value in documents.items() for key, item in value.items()}


def _subject(host: HostPlan, model: ModelPlan, geometry: Geometry | None, gpu_count: int | None) -> FreeForm:
    """Gather all that a rule can ask about. What is not known is None."""
    family = _table()["families"].get(name := _family(model))
    version, oldest = engine_version(model), _oldest_engine(model, family)
    needed = model.engine.ranks(model.merged.args) // model.node_count if host.devices(model) else 0
    return {
        "engine": model.engine_name,
        "hardware": None if host.assumed else host.hardware,
        "architecture": None if host.assumed else hardware.record(host.hardware)["architecture"],
        "name": model.name,
        "model": model.merged.values["model"],
        "family": name,
        "family_parser": family and family["parsers"][0],
        "parser_suits": family and model.merged.args.get("tool-call-parser") in family["parsers"],
        "dense": geometry and geometry.active_share == 1,
        "renamed": model.merged.values["model"] not in model.names,
        "image": _image_name(model),
        "version": version or None,
        "min_version": oldest,
        "too_old": bool(version and oldest and _numbers(version) < _numbers(oldest)),
        "gpus_needed": needed,
        "gpus": gpu_count,
        "gpus_lacking": needed - gpu_count if gpu_count else None,
        **_flags(model),
    }


def _division(model: ModelPlan, geometry: Geometry | None, heads: int | None) -> FreeForm:
    """Say which heads cannot be divided among the tensor ranks, if any. Key/value heads can also be copied."""
    ranks, undivided = model.engine.tensor_ranks(model.merged.args), None
    if ranks > 1 and heads and heads % ranks:
        undivided = f"{heads} attention heads"
    elif ranks > 1 and geometry and geometry.kv_heads % ranks and ranks % geometry.kv_heads:
        undivided = f"{geometry.kv_heads} key/value heads"
    return {"tensor_ranks": ranks, "undivided": undivided}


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


def _message(rule: Rule, subject: FreeForm) -> str:
    message = re.sub(r"<([\w.-]+)>", lambda match: _text(subject[match[1]]), rule["message"])
    if "version" in rule["when"] and not subject["version"]:
        message += " The image's tag gives no version, so a new one is assumed."
    return f"{message} See {rule['source']}; allow: [{rule['id']}] overrules this."


def check(
    host: HostPlan,
    model: ModelPlan,
    geometry: Geometry | None,
    gpu_count: int | None,
    is_running: bool,
    findings: Findings,
    heads: int | None = None,
) -> set[str]:
    """Report the traps that the model's settings fall into, and return their ids, those that are allowed too."""
    subject, rules, allowed = _subject(host, model, geometry, gpu_count), _table()["rules"], model.merged.allowed
    subject |= _division(model, geometry, heads)
    known = {"fit", *(rule["id"] for rule in rules)}
    for name in sorted(allowed - known):
        findings.error(f"sparkfleet_models.{model.name}.allow has {name}. {nearest(name, known)}")
    applying = [rule for rule in rules if all(_holds(subject.get(key), each) for key, each in rule["when"].items())]
    for rule in (rule for rule in applying if rule["id"] not in allowed):
        if rule.get("level") == "error" and not is_running:
            findings.error(_message(rule, subject), final=True)
        else:
            findings.warn(_message(rule, subject))
    return {rule["id"] for rule in applying}
