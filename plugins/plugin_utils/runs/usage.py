"""Adds up the gateways' counts, for `sparkfleet usage`."""

from ...module_utils.contract.dispatch import NO_MODEL, Counts, UsageRow, totals
from ...module_utils.contract.reading import Reading
from ...module_utils.contract.words import FreeForm
from ..tables import table

_HEADINGS = ["Key", "Model", "Requests", "Errors", "Input", "Of that cached", "Output"]


def _rows(readings: dict[str, Reading]) -> list[UsageRow]:
    return [row for reading in readings.values() for row in reading.get("usage") or []]


def _by_day(rows: list[UsageRow]) -> dict[str, dict[str, dict[str, Counts]]]:
    days: dict[str, list[UsageRow]] = {}
    for row in rows:
        days.setdefault(row["day"], []).append(row)
    return {day: totals(days[day]) for day in sorted(days) if day}


def document(readings: dict[str, Reading]) -> FreeForm:
    rows = _rows(readings)
    gateways = [host for host, reading in readings.items() if reading.get("usage") is not None]
    return {"keys": totals(rows), "days": _by_day(rows), "gateways": gateways}


def _lines(keys: dict[str, dict[str, Counts]]) -> list[list[str]]:
    lines = []
    for key in sorted(keys):
        for model, each in sorted(keys[key].items()):
            counts = (
                each["requests"],
                each["errors"],
                each["input_tokens"],
                each["cached_tokens"],
                each["output_tokens"],
            )
            lines.append([key, "(refused)" if model == NO_MODEL else model, *(f"{count:,}" for count in counts)])
    return lines


def text(readings: dict[str, Reading], by_day: bool) -> str:
    if all(reading.get("usage") is None for reading in readings.values()):
        return "No gateway answered, and only gateways count."
    if not (rows := _rows(readings)):
        return "No request has been counted."
    grid = table(_HEADINGS, _lines(totals(rows)))
    if by_day:
        grid = table(
            ["Day", *_HEADINGS], [[day, *line] for day, keys in _by_day(rows).items() for line in _lines(keys)]
        )
    if uncounted := sum(row["uncounted"] for row in rows):
        grid += f"\n\nThe tokens of {uncounted:,} replies are missing: the client left, or the engine gave no count."
    return grid
