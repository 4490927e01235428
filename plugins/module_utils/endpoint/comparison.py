"""Compares two benchmarks of one model. A figure is worse only if it is beyond both the limit and the noise."""

import math

from ..contract.legacy import Doc

# Each figure, its name for people, and the series whose noise it has.
_FIGURES = (
    ("decode_tok_s_p50", "one stream, tok/s", "decode_tok_s"),
    ("total_tok_s", "all streams, tok/s", "decode_tok_s"),
    ("ttft_ms_p50", "first token, ms", "ttft_ms"),
)
# Nobody notices less.
LEAST_MS = 20
# Two of the fifteen cases: sampling alone moves one.
QUALITY_DROP = 0.13


def label(point: Doc) -> str:
    return f"{point['concurrency']} x {point['prompt_tokens']} tokens{', repeated' * point['cached']}"


def _row(where: str, figure: str, before: float, after: float, noise: float, is_worse: bool) -> Doc:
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


def rows(before: Doc, after: Doc, max_slowdown: float) -> list[Doc]:
    """`max_slowdown` is in percent. Points that only one of the two has are left out."""
    found, earlier = [], {label(point): point for point in before["points"]}
    for new in [point for point in after["points"] if label(point) in earlier]:
        old = earlier[label(new)]
        if new["errors"] > old["errors"]:
            found.append(_row(label(new), "failed requests", old["errors"], new["errors"], 0, True))
        for key, name, series in [each for each in _FIGURES if old.get(each[0]) and new.get(each[0])]:
            noise, is_time = math.hypot(old["noise"].get(series, 0), new["noise"].get(series, 0)), "_ms" in key
            loss = 1 - (old[key] / new[key] if is_time else new[key] / old[key])
            is_worse = loss > max(max_slowdown / 100, noise) and (not is_time or new[key] - old[key] > LEAST_MS)
            found.append(_row(label(new), name, old[key], new[key], noise, is_worse))
    if before.get("quality") and after.get("quality"):
        old, new = before["quality"]["score"], after["quality"]["score"]
        found.append(_row("quality suite", "score", old, new, 0, old - new > QUALITY_DROP))
    return found


def losses(before: Doc, after: Doc, max_slowdown: float) -> str:
    worse = [row for row in rows(before, after, max_slowdown) if row["worse"]]
    return "; ".join(
        f"at {row['at']}, {row['figure']} went from {row['before']:g} to {row['after']:g}" for row in worse[:3]
    )
