"""What a benchmark or a tuning run is asked to do, from the command's flags or a playbook's variable."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field

from ...module_utils.contract import benchmarks
from ...module_utils.contract.benchmarks import BenchSettings, GateSettings, LoadSettings
from ...module_utils.contract.words import FreeForm
from .. import kit
from ..findings import BadInput
from ..planning.schema import Line, Many, Map, Part, Strict, UpgradeGate, Url, Whole, salvage
from ..reading import parse_yaml, read_text

Streams = Annotated[Whole, Field(ge=1, le=1024)]
Tokens = Annotated[Whole, Field(ge=1, le=1 << 20)]
S = TypeVar("S", bound=Strict)


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"must be a regular expression ({error}).") from None
    return text


class Rules(Strict):
    has: Many[Line] | None = None
    lacks: Many[Line] | None = None
    matches: Annotated[str, AfterValidator(_pattern)] | None = None
    number: float | None = None
    words: tuple[Whole, Whole] | None = None
    equals_json: Any = Field(None, alias="json")
    python: Annotated[str, Field(pattern=r"^\w+\(.*\)$")] | None = None
    calls: Map[Map[Any]] | None = None


class Case(Strict):
    name: Line = ""
    prompt: str = ""
    rules: Part[Rules] = Rules()
    tools: list[FreeForm] = Field([])
    padding: Whole = Field(0, ge=0, le=100_000)
    max_tokens: Tokens = 8192


class Bench(Strict):
    url: Url | None = None
    model: Line | None = None
    task: Annotated[str, Field(pattern="^(chat|completion)$")] = "chat"
    concurrency: Many[Streams] = Field([])
    prompt_tokens: Many[Tokens] = Field([])
    output_tokens: Annotated[Tokens, Field(ge=2)] = 128
    requests: Whole = Field(0, ge=0, le=100_000)
    cached: bool = False
    # About the speed at which people read.
    min_tok_s: float = Field(10, gt=0, le=1e6)
    quality: bool = False
    cases: list[Line] = Field([])
    timeout: float = Field(180, gt=0, le=86400)
    output: Line | None = None
    command: str = "ansible-playbook sparkfleet.kit.bench"


class Tune(Strict):
    model: Line = ""
    concurrency: Streams = 4
    prompt_tokens: Tokens = 512
    output_tokens: Annotated[Tokens, Field(ge=2)] = 128
    trials: Whole = Field(16, ge=1, le=100)


class Selftest(Strict):
    output: Line = "sparkfleet-selftest.json"


def read(kind: type[S], given: object, where: str = "") -> S:
    """Validate options, and raise with all that is wrong. `where` stands before each option's name."""
    complaints: list[str] = []
    found = salvage(kind, given, where, complaints.append)
    if complaints:
        raise BadInput(" ".join(complaints))
    return found


def _cases(document: object, origin: str) -> list[benchmarks.Case]:
    if not isinstance(document, dict) or document.get("format", 1) != 1 or not isinstance(document.get("cases"), list):
        raise BadInput(f"{origin} must have `format: 1` and a list `cases`. See docs/how-to/bench.md.")
    found = []
    for number, given in enumerate(document["cases"], 1):
        case = read(Case, given, f"{origin}, case {number}: ")
        rules = case.rules.model_dump(mode="json", exclude_none=True, by_alias=True)
        if not (case.prompt and rules):
            raise BadInput(f"{origin}, case {number} needs a prompt and at least one of the rules.")
        found.append(
            benchmarks.Case(
                name=case.name or f"case {number}",
                prompt=case.prompt,
                rules=rules,
                tools=case.model_dump(mode="json")["tools"],
                padding=case.padding,
                max_tokens=case.max_tokens,
            )
        )
    return found


def suite() -> list[benchmarks.Case]:
    """Return the bundled cases."""
    return _cases(kit.data("quality"), "the quality suite")


def loads(bench: Bench) -> LoadSettings:
    """Return the loads to measure. With none named, they are a sweep."""
    is_sweep = not (bench.concurrency or bench.prompt_tokens)
    return LoadSettings(
        concurrency=list(dict.fromkeys(bench.concurrency)) or ([1, 4, 16] if is_sweep else [1]),
        prompt_tokens=list(dict.fromkeys(bench.prompt_tokens)) or ([256, 2048] if is_sweep else [256]),
        output_tokens=bench.output_tokens,
        requests=bench.requests,
        cached=bench.cached or is_sweep,
    )


def settings(bench: Bench) -> BenchSettings:
    """Return the loads, and the cases: the suite's, if asked for, and those in the user's files."""
    own = [case for path in bench.cases for case in _cases(parse_yaml(read_text(Path(path)), path), path)]
    return {**loads(bench), "cases": (suite() if bench.quality else []) + own}


def gate(given: UpgradeGate) -> GateSettings:
    """Turn sparkfleet_upgrade_gate into what a host is told."""
    return GateSettings(
        max_slowdown=given.max_slowdown,
        concurrency=list(given.concurrency),
        prompt_tokens=[given.prompt_tokens],
        output_tokens=given.output_tokens,
        cases=suite() if given.quality else [],
    )
