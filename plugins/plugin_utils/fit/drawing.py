"""A model's memory budget as text."""

from ..planning.budget import Budget, Verdict

WIDTH = 60
_MARKS = {"weights": "#", "draft": "d", "overhead": "+", "KV cache": "=", "its share": "?", "other models": "o"}


def _bar(parts: dict[str, float], total: float) -> str:
    bar, used = "", 0.0
    for name, gib in parts.items():
        used += gib
        bar += _MARKS.get(name, "s") * max(round(min(used / total, 1.25) * WIDTH) - len(bar), 1)
    return f"[{bar[:WIDTH]:.<{WIDTH}}]{bar[WIDTH:]} {used:.1f} of {total:g} GiB"


def _figure(name: str, value: float | None, form: str) -> str:
    return f"{name}: {'unknown' if value is None else form.format(value)}"


def _details(fit: Budget) -> list[str]:
    kv = "unknown"
    if fit["kv_gib"]:
        low, _, high = fit["kv_gib"]
        kv = f"{max(low, 0):.1f} to {max(high, 0):.1f} GiB"
    longest = _figure("longest context", fit["longest_context"], "{:,} tokens")
    requests = _figure("full-length requests at once", fit["full_requests"], "{:g}")
    ceiling = _figure("bandwidth ceiling", fit["ceiling_tok_s"], "{} tokens a second")
    return [
        _bar(fit["parts_gib"], fit["memory_gib"]),
        "  ".join(f"{_MARKS.get(name, 's')} {name} {gib:.1f}" for name, gib in fit["parts_gib"].items()),
        f"KV cache: {kv}; {longest}",
        f"{requests}; {ceiling}",
    ]


def lines(fit: Budget) -> list[str]:
    """Write the verdict, and below it the bar and the figures, where there are any."""
    verdict = "DOES NOT FIT" if fit["verdict"] == Verdict.NO else fit["verdict"]
    headline = f"fit    {verdict}: {fit['why']}" if fit.get("why") else f"fit    {verdict}"
    details = _details(fit) if fit.get("parts_gib") else []
    return [headline, *(f"       {line}" for line in details)]
