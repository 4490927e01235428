"""Compares two benchmarks of one model. A figure is worse only if it is beyond both the limit and the noise."""

import math
from typing import Literal, NamedTuple

from ..contract.benchmarks import Difference, Measurement, Point


class _Figure(NamedTuple):
    key: Literal["decode_tok_s_p50", "total_tok_s", "ttft_ms_p50"]
    # For people.
    name: str
    # The series whose noise it has.
    series: str
    is_time: bool = False


_FIGURES = (
    _Figure("decode_tok_s_p50", "one stream, tok/s", "decode_tok_s"),
    _Figure("total_tok_s", "all streams, tok/s", "decode_tok_s"),
    _Figure("ttft_ms_p50", "first token, ms", "ttft_ms", is_time=True),
)
# Nobody notices less.
LEAST_MS = 20
# Two of the fifteen cases: sampling alone moves one.
QUALITY_DROP = 0.13


def label(point: Point) -> str:
    """Name a point's load."""
    return f"{point['concurrency']} x {point['prompt_tokens']} tokens{', repeated' * point['cached']}"


def _row(where: str, figure: str, before: float, after: float, noise: float, is_worse: bool) -> Difference:
    change = round((after / before - 1) * 100, 1) if before else None
    return {
        "at": where,
        "figure": figure,
        "before": before,
        "after": after,
        "change": change,
        "noise": round(noise * 100, 1),
        "worse": is_worse,
    }


def _of_load(old: Point, new: Point, max_slowdown: float) -> list[Difference]:
    found = []
    if new["errors"] > old["errors"]:
        found.append(_row(label(new), "failed requests", old["errors"], new["errors"], 0, True))
    for figure in _FIGURES:
        before, after = old.get(figure.key), new.get(figure.key)
        if not (before and after):
            continue
        noise = math.hypot(old["noise"].get(figure.series, 0), new["noise"].get(figure.series, 0))
        limit = max(max_slowdown / 100, noise)
        if figure.is_time:
            is_worse = 1 - before / after > limit and after - before > LEAST_MS
        else:
            is_worse = 1 - after / before > limit
        found.append(_row(label(new), figure.name, before, after, noise, is_worse))
    return found


def _by_load(measurement: Measurement) -> dict[str, Point]:
    return {label(point): point for point in measurement["points"]}


def rows(before: Measurement, after: Measurement, max_slowdown: float) -> list[Difference]:
    """Compare each figure that both have. `max_slowdown` is in percent."""
    found, earlier = [], _by_load(before)
    for load, point in _by_load(after).items():
        if load in earlier:
            found += _of_load(earlier[load], point, max_slowdown)
    old, new = before.get("quality"), after.get("quality")
    if old and new:
        is_worse = old["score"] - new["score"] > QUALITY_DROP
        found.append(_row("quality suite", "score", old["score"], new["score"], 0, is_worse))
    return found


def uncompared(before: Measurement, after: Measurement) -> list[str]:
    """List what `rows` has to leave out, each with the cause."""
    found, earlier, later = [], _by_load(before), _by_load(after)
    for load in earlier | later:
        if load not in earlier or load not in later:
            found.append(f"{load} (only one of the two runs has this load)")
        elif lacking := [
            each.name for each in _FIGURES if not (earlier[load].get(each.key) and later[load].get(each.key))
        ]:
            found.append(f"{load} (a run has no figure for {' or '.join(lacking)})")
    if bool(before.get("quality")) != bool(after.get("quality")):
        found.append("the quality suite (only one of the two runs has it)")
    return found


def losses(before: Measurement, after: Measurement, max_slowdown: float) -> str:
    """Say what has become worse, or nothing."""
    worse = [row for row in rows(before, after, max_slowdown) if row["worse"]]
    return "; ".join(
        f"at {row['at']}, {row['figure']} went from {row['before']:g} to {row['after']:g}" for row in worse[:3]
    )
