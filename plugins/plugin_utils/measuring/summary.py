"""Answers what a benchmark is run for: how fast a model is for one user, for how many, and which host is slow."""

from statistics import median

from ...module_utils.contract.benchmarks import Point, Result, Summary

SLOWER_THAN_TWINS = 0.85


def _rate(point: Point) -> float:
    return point.get("decode_tok_s_p50") or 0


def like_hosts(results: list[Result]) -> list[list[Result]]:
    """Group the results that should be the same: those of one model with the same release and hardware."""
    groups: dict[object, list[Result]] = {}
    for result in results:
        served = tuple((each["release"], each["hardware"]) for each in result["deployments"])
        groups.setdefault((result["model"], served), []).append(result)
    return list(groups.values())


def rate_of_twins_if_slow(result: Result, group: list[Result]) -> float | None:
    """Return the others' median rate, if this result falls well short of it."""
    rates = [_rate(each["points"][0]) for each in group if each is not result and _rate(each["points"][0])]
    if rates and _rate(result["points"][0]) < SLOWER_THAN_TWINS * median(rates):
        return median(rates)
    return None


def _sweep(result: Result, prompt_tokens: int) -> list[Point]:
    points = [each for each in result["points"] if each["prompt_tokens"] == prompt_tokens and not each["cached"]]
    return sorted(points, key=lambda each: each["concurrency"])


def _most_streams(sweep: list[Point], min_tok_s: float) -> int:
    """Return the heaviest load up to which no request failed, and the streams kept this speed."""
    most = 0
    for point in sweep:
        # Streams that wait for a slot are fast once they have one, so only the total shows the wait.
        rate_with_wait = min(_rate(point), point.get("total_tok_s", 0) / point["concurrency"])
        if point["errors"] or rate_with_wait < min_tok_s:
            break
        most = point["concurrency"]
    return most


def _of_model(results: list[Result], min_tok_s: float) -> Summary:
    sweeps = [_sweep(each, min(point["prompt_tokens"] for point in each["points"])) for each in results]
    lightest = [sweep[0] for sweep in sweeps if _rate(sweep[0])]
    groups = like_hosts(results)
    return Summary(
        model=results[0]["model"],
        targets=[each["target"] for each in results],
        prompt_tokens=sweeps[0][0]["prompt_tokens"],
        tok_s=median([_rate(each) for each in lightest] or [0]),
        ttft_ms=median([each.get("ttft_ms_p50") or 0 for each in lightest] or [0]),
        users=sweeps[0][0]["concurrency"],
        samples=sum(each["requests"] - each["errors"] for each in lightest),
        noise=max((each["noise"].get("decode_tok_s", 0) for each in lightest), default=0),
        streams=sum(_most_streams(sweep, min_tok_s) for sweep in sweeps),
        min_tok_s=min_tok_s,
        may_take_more=any(_most_streams(sweep, min_tok_s) == sweep[-1]["concurrency"] for sweep in sweeps),
        slow=[each["target"] for group in groups for each in group if rate_of_twins_if_slow(each, group)],
    )


def of(results: list[Result], min_tok_s: float) -> list[Summary]:
    """Sum up each model."""
    models = dict.fromkeys(each["model"] for each in results)
    return [_of_model([each for each in results if each["model"] == name], min_tok_s) for name in models]


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}" if count == 1 else f"{count} {thing}s"


def _capacity(found: Summary) -> str:
    limit = f"{found['min_tok_s']:g} tokens a second"
    if not found["streams"]:
        return f"No load that was measured keeps {limit} for each stream. --min-tok-s sets that limit."
    who = found["targets"][0] + " serves" if len(found["targets"]) == 1 else f"Its {len(found['targets'])} hosts serve"
    streams = _counted(found["streams"], "stream")
    if found["may_take_more"]:
        return f"{who} at least {streams} at {limit} each. Raise --concurrency to find the limit."
    return f"{who} {streams} at {limit} each, and not the next load that was measured."


def sentences(found: Summary) -> list[str]:
    """Put a summary in words."""
    if not found["samples"]:
        return ["No speed could be measured: the requests failed, or each reply came in one piece."]
    who = "One user sees" if found["users"] == 1 else f"Each of {found['users']} users sees"
    noise = f"noise {found['noise']:.0%}" if found["samples"] > len(found["targets"]) else "noise unknown"
    lines = [
        f"{who} {found['tok_s']:.1f} tokens a second, and the first after {found['ttft_ms']:.0f} ms "
        f"({_counted(found['samples'], 'request')}, {noise}, prompts of {found['prompt_tokens']} tokens).",
        _capacity(found),
    ]
    if found["slow"]:
        lines.append(f"SLOW beside like hosts: {', '.join(found['slow'])}.")
    return lines
