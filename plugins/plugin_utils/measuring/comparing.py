"""Compares two stored reports of `sparkfleet bench`."""

from typing import TypedDict

from ...module_utils.contract.benchmarks import Difference, Report, Result
from ...module_utils.endpoint import comparison
from ..findings import BadInput
from ..tables import printable, table

HEADINGS = ["Target", "Model", "Load", "Figure", "Before", "After", "Change", "Noise", ""]


class Row(Difference):
    target: str
    model: str


class Comparison(TypedDict):
    ok: bool
    rows: list[Row]
    # Each with the cause.
    not_compared: list[str]


def _name(result: Result) -> str:
    return f"{result['model']} on {result['target']}"


def _pairs(before: Report, after: Report) -> tuple[list[tuple[Result, Result]], list[str]]:
    """Pair results by target and model, and name the rest. Reports with one result each are paired whatever it is."""
    if len(before["results"]) == len(after["results"]) == 1:
        return [(before["results"][0], after["results"][0])], []
    earlier, later = ({_name(each): each for each in report["results"]} for report in (before, after))
    pairs = [(earlier[name], each) for name, each in later.items() if name in earlier]
    return pairs, [f"{name} (only one of the two runs has it)" for name in sorted(earlier.keys() ^ later.keys())]


def document(before: Report, after: Report, max_slowdown: float) -> Comparison:
    """Compare all that two reports have in common, or raise if that is nothing."""
    rows: list[Row] = []
    try:
        pairs, not_compared = _pairs(before, after)
        for old, new in pairs:
            for row in comparison.rows(old, new, max_slowdown):
                rows.append({"target": new["target"], "model": new["model"], **row})
            not_compared += [f"{_name(new)}, {each}" for each in comparison.uncompared(old, new)]
        is_alike = before["settings"]["output_tokens"] == after["settings"]["output_tokens"]
    except (LookupError, TypeError, AttributeError, ArithmeticError):
        raise BadInput("one of the reports is damaged. Run `sparkfleet bench` again.") from None
    if not (rows and is_alike):
        raise BadInput("the reports have no host, model and load in common. Run both with the same flags.")
    return Comparison(ok=not any(row["worse"] for row in rows), rows=rows, not_compared=not_compared)


def _cells(row: Row) -> list[str]:
    return [
        *map(str, (row["target"], row["model"], row["at"], row["figure"], row["before"], row["after"])),
        "" if row["change"] is None else f"{row['change']:+.1f}%",
        f"{row['noise']:.1f}%",
        "WORSE" if row["worse"] else "",
    ]


def text(found: Comparison, max_slowdown: float) -> str:
    """Write a comparison for the terminal."""
    lines = [table(HEADINGS, [_cells(row) for row in found["rows"]]), ""]
    lines += [f"Not compared: {each}." for each in found["not_compared"]]
    lines.append(f"{'Nothing' if found['ok'] else 'Something'} is worse by more than {max_slowdown:g}% and the noise.")
    return printable("\n".join(lines))
