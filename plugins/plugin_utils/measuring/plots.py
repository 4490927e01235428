"""Places a benchmark's points on line plots, which the HTML template draws."""

import math
from typing import Literal, TypedDict

from ...module_utils.contract.benchmarks import Point, Result

LEFT, RIGHT, TOP, BOTTOM = 52, 330, 16, 190
_Key = Literal["decode_tok_s_p50", "total_tok_s", "ttft_ms_p50"]
_PLOTS: dict[_Key, str] = {
    "decode_tok_s_p50": "One stream, tokens a second",
    "total_tok_s": "All streams, tokens a second",
    "ttft_ms_p50": "First token, ms",
}


class Plot(TypedDict):
    """One figure against the number of streams, in the picture's coordinates."""

    title: str
    # For each kind of prompt, the x, y and value of its points.
    lines: dict[str, list[tuple[float, float, float]]]
    # The y of each level to compare with.
    marks: dict[str, float]
    x_ticks: dict[int, float]
    y_ticks: dict[str, float]


def _step(highest: float) -> float:
    """Return a round number of which at most five reach the highest value."""
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    return next(unit * times for times in (1, 2, 5, 10) if unit * times * 5 >= highest)


def _plot(key: _Key, points: list[Point], marks: dict[str, float]) -> Plot:
    streams = sorted({point["concurrency"] for point in points})
    highest = max(*(point[key] or 0 for point in points), *marks.values(), 0.01)
    step = _step(highest)
    top = math.ceil(highest / step) * step

    def x(count: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * (streams.index(count) + 0.5) / len(streams), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    lines: dict[str, list[tuple[float, float, float]]] = {}
    for point in sorted(points, key=lambda point: (point["cached"], point["prompt_tokens"], point["concurrency"])):
        name = f"{point['prompt_tokens']} prompt tokens{', repeated' * point['cached']}"
        value = point[key] or 0
        lines.setdefault(name, []).append((x(point["concurrency"]), y(value), value))
    return {
        "title": _PLOTS[key],
        "lines": lines,
        "marks": {name: y(value) for name, value in marks.items()},
        "x_ticks": {count: x(count) for count in streams},
        "y_ticks": {f"{step * at:g}": y(step * at) for at in range(round(top / step) + 1)},
    }


def of(result: Result) -> list[Plot]:
    """Lay out a result's plots, from the points that have every figure."""
    marks: dict[str, float] = {}
    for served in result["deployments"][:1]:
        if served["ceiling_tok_s"]:
            marks["bandwidth ceiling"] = served["ceiling_tok_s"]
        if served["published"]:
            marks["published"] = served["published"]["tok_s"]
    points = [point for point in result["points"] if all(point.get(key) for key in _PLOTS)]
    return [_plot(key, points, marks if key == "decode_tok_s_p50" else {}) for key in _PLOTS if points]
