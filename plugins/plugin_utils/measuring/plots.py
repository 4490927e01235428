"""Places a benchmark's points on line plots, which the HTML template draws."""

import math
from typing import Literal, TypedDict

from ...module_utils.contract.benchmarks import Point, Result
from . import summary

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
    # For each host or kind of prompt, the x, y and value of its points.
    lines: dict[str, list[tuple[float, float, float]]]
    # The y of each level to compare with.
    marks: dict[str, float]
    x_ticks: dict[int, float]
    y_ticks: dict[str, float]


class Chart(TypedDict):
    """The plots of the same lines."""

    title: str
    plots: list[Plot]
    # The lines to mark.
    slow: list[str]


def _step(highest: float) -> float:
    """Return a round number of which at most five reach the highest value."""
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    return next(unit * times for times in (1, 2, 5, 10) if unit * times * 5 >= highest)


def _plot(key: _Key, lines: dict[str, list[Point]], marks: dict[str, float]) -> Plot:
    points = [point for line in lines.values() for point in line]
    streams = sorted({point["concurrency"] for point in points})
    highest = max(*(point[key] or 0 for point in points), *marks.values(), 0.01)
    step = _step(highest)
    top = math.ceil(highest / step) * step

    def x(count: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * (streams.index(count) + 0.5) / len(streams), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    def placed(point: Point) -> tuple[float, float, float]:
        value = point[key] or 0
        return x(point["concurrency"]), y(value), value

    return {
        "title": _PLOTS[key],
        "lines": {name: list(map(placed, line)) for name, line in lines.items()},
        "marks": {name: y(value) for name, value in marks.items()},
        "x_ticks": {count: x(count) for count in streams},
        "y_ticks": {f"{step * at:g}": y(step * at) for at in range(round(top / step) + 1)},
    }


def _marks(result: Result) -> dict[str, float]:
    marks: dict[str, float] = {}
    for served in result["deployments"][:1]:
        if served["ceiling_tok_s"]:
            marks["bandwidth ceiling"] = served["ceiling_tok_s"]
        if served["published"]:
            marks["published"] = served["published"]["tok_s"]
    return marks


def _by_prompt(result: Result) -> dict[str, list[Point]]:
    """Sort the points that have every figure into one line for each kind of prompt."""
    lines: dict[str, list[Point]] = {}
    for point in sorted(
        result["points"], key=lambda each: (each["cached"], each["prompt_tokens"], each["concurrency"])
    ):
        if all(point.get(key) for key in _PLOTS):
            lines.setdefault(f"{point['prompt_tokens']} prompt tokens{', repeated' * point['cached']}", []).append(
                point
            )
    return lines


def _chart(title: str, lines: dict[str, list[Point]], marks: dict[str, float], slow: list[str]) -> Chart:
    plots = [_plot(key, lines, marks if key == "decode_tok_s_p50" else {}) for key in _PLOTS]
    return Chart(title=title, plots=plots, slow=slow)


def charts(results: list[Result]) -> list[Chart]:
    """Lay out the charts. Like hosts share one for each prompt, and a host with no like has its prompts on one."""
    found = []
    for group in summary.like_hosts(results):
        model, marks = group[0]["model"], _marks(group[0])
        hosts = {each["target"]: _by_prompt(each) for each in group}
        slow = [each["target"] for each in group if summary.rate_of_twins_if_slow(each, group)]
        if len(group) > 1:
            for prompt in dict.fromkeys(prompt for lines in hosts.values() for prompt in lines):
                lines = {host: own[prompt] for host, own in hosts.items() if prompt in own}
                found.append(_chart(f"{model}, {prompt}", lines, marks, slow))
        elif lines := hosts[group[0]["target"]]:
            found.append(_chart(f"{model} on {group[0]['target']}", lines, marks, slow))
    return found
