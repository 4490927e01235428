"""Places a benchmark's points on line plots, which the HTML template draws."""

import math

from ...module_utils.contract.legacy import Doc

LEFT, RIGHT, TOP, BOTTOM = 52, 330, 16, 190
_PLOTS = {
    "decode_tok_s_p50": "One stream, tokens a second",
    "total_tok_s": "All streams, tokens a second",
    "ttft_ms_p50": "First token, ms",
}


def _step(highest: float) -> float:
    """A round number of which at most five reach the highest value."""
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    return next(unit * times for times in (1, 2, 5, 10) if unit * times * 5 >= highest)


def _plot(key: str, points: list[Doc], marks: dict[str, float]) -> Doc:
    streams = sorted({point["concurrency"] for point in points})
    highest = max(*(point[key] for point in points), *marks.values(), 0.01)
    step = _step(highest)
    top = math.ceil(highest / step) * step

    def x(count: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * (streams.index(count) + 0.5) / len(streams), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    lines: dict[str, list[tuple[float, float, float]]] = {}
    for point in sorted(points, key=lambda point: (point["cached"], point["prompt_tokens"], point["concurrency"])):
        name = f"{point['prompt_tokens']} prompt tokens{', repeated' * point['cached']}"
        lines.setdefault(name, []).append((x(point["concurrency"]), y(point[key]), point[key]))
    return {
        "title": _PLOTS[key],
        "lines": lines,
        "marks": {name: y(value) for name, value in marks.items()},
        "x_ticks": {count: x(count) for count in streams},
        "y_ticks": {f"{step * at:g}": y(step * at) for at in range(round(top / step) + 1)},
    }


def of(result: Doc) -> list[Doc]:
    served = result["deployments"][0] if result["deployments"] else {}
    known = {
        "bandwidth ceiling": served.get("ceiling_tok_s"),
        "published": (served.get("published") or {}).get("tok_s"),
    }
    marks = {name: value for name, value in known.items() if value}
    points = [point for point in result["points"] if all(point.get(key) for key in _PLOTS)]
    return [_plot(key, points, marks if key == "decode_tok_s_p50" else {}) for key in _PLOTS if points]
