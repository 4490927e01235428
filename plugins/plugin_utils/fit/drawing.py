"""A model's memory budget as text."""

from ...module_utils.contract.legacy import Doc

WIDTH = 60
_MARKS = {"weights": "#", "draft": "d", "overhead": "+", "KV cache": "=", "its share": "?", "other models": "o"}
_VERDICTS = {"fits": "fits", "tight": "tight", "no": "DOES NOT FIT", "unknown": "unknown"}


def _bar(parts: dict[str, float], total: float) -> str:
    bar, used = "", 0.0
    for name, gib in parts.items():
        used += gib
        bar += _MARKS.get(name, "s") * max(round(min(used / total, 1.25) * WIDTH) - len(bar), 1)
    return f"[{bar[:WIDTH]:.<{WIDTH}}]{bar[WIDTH:]} {used:.1f} of {total:g} GiB"


def lines(fit: Doc) -> list[str]:
    found = [f"fit    {_VERDICTS[fit['verdict']]}" + (f": {fit['why']}" if fit.get("why") else "")]
    if parts := fit.get("parts_gib"):
        found += [
            _bar(parts, fit["memory_gib"]),
            "  ".join(f"{_MARKS.get(name, 's')} {name} {gib:.1f}" for name, gib in parts.items()),
        ]
        figures = {
            "KV cache": fit["kv_gib"] and f"{max(fit['kv_gib'][0], 0):.1f} to {max(fit['kv_gib'][2], 0):.1f} GiB",
            "longest context": fit["longest_context"] is not None and f"{fit['longest_context']:,} tokens",
            "full-length requests at once": fit["full_requests"] is not None and f"{fit['full_requests']:g}",
            "bandwidth ceiling": fit["ceiling_tok_s"] is not None and f"{fit['ceiling_tok_s']} tokens a second",
        }
        pairs = [f"{name}: {text or 'unknown'}" for name, text in figures.items()]
        found += ["; ".join(pairs[:2]), "; ".join(pairs[2:])]
    return [found[0], *(f"       {line}" for line in found[1:])]
