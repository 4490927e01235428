"""Measures a server's speed with streams of made-up prompts. docs/bench.md has the definitions."""

import itertools
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor

from ..contract.legacy import Doc
from ..contract.words import Say
from . import checks
from .client import Endpoint, Fault, Reply

PERCENTILES = (50, 90, 99)
_WORDS = (
    "river stone market window garden letter winter morning paper island engine silver forest bridge music table "
    "yellow north summer glass city horse bread night water field light story road house green small"
)
_TASK = "\nWrite a very long story that uses these words."


def percentile(values: list[float], rank: float) -> float:
    ordered, place = sorted(values), (len(values) - 1) * rank / 100
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def noise(values: list[float]) -> float:
    """Twice the standard error, as a share of the mean."""
    mean = sum(values) / len(values)
    variance = sum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)
    return 2 * math.sqrt(variance / len(values)) / mean if mean else 0


def _tokens(reply: Reply) -> int:
    return int(reply.usage.get("completion_tokens") or len(reply.arrivals))


def _later_tokens(reply: Reply) -> int:
    """Those after the first piece. Where pieces hold several, usage does not say how many, so its length tells."""
    tokens = _tokens(reply)
    if tokens <= len(reply.arrivals) * 1.1 or not sum(reply.lengths):
        return tokens - 1
    return tokens - max(round(tokens * reply.lengths[0] / sum(reply.lengths)), 1)


def _decoding_seconds(reply: Reply) -> float:
    """A reply that is made to go past its end can close with tokens that have no text."""
    seconds = reply.arrivals[-1] - reply.arrivals[0]
    has_silent_tail = reply.finished - reply.arrivals[-1] > 2.5 * seconds / (len(reply.arrivals) - 1)
    return reply.finished - reply.arrivals[0] if has_silent_tail else seconds


def _tokens_in_a_piece(reply: Reply) -> float:
    spoken = _later_tokens(reply) * (reply.arrivals[-1] - reply.arrivals[0]) / _decoding_seconds(reply)
    return spoken / (len(reply.arrivals) - 1)


def summary(replies: list[Reply], seconds: float) -> Doc:
    streamed = [each for each in replies if each.arrivals[-1] > each.arrivals[0] and _later_tokens(each) > 0]
    series = {
        "ttft_ms": [each.arrivals[0] * 1000 for each in replies],
        "itl_ms": [
            (later - earlier) * 1000 / _tokens_in_a_piece(each)
            for each in streamed
            for earlier, later in itertools.pairwise(each.arrivals)
        ],
        "decode_tok_s": [_later_tokens(each) / _decoding_seconds(each) for each in streamed],
    }
    cached = [(each.usage.get("prompt_tokens_details") or {}).get("cached_tokens") for each in replies]
    return {
        **{
            f"{name}_p{rank}": round(percentile(values, rank), 2) if values else None
            for name, values in series.items()
            for rank in PERCENTILES
        },
        "total_tok_s": round(sum(map(_tokens, replies)) / seconds, 2),
        "output_tokens": sum(map(_tokens, replies)),
        "prompt_tokens_counted": sum(each.usage.get("prompt_tokens") or 0 for each in replies),
        "cached_tokens": sum(filter(None, cached)) if any(each is not None for each in cached) else None,
        "seconds": round(seconds, 3),
        "noise": {name: round(noise(series[name]), 4) for name in ("ttft_ms", "decode_tok_s") if series[name]},
    }


class Generator:
    def __init__(self, endpoint: Endpoint, model: str, task: str, output_tokens: int) -> None:
        self.endpoint, self.model, self.task, self.output_tokens = endpoint, model, task, output_tokens
        self.extra: Doc = {"ignore_eos": True}
        self.fixed_tokens, self.tokens_per_word, self.context = 0.0, 1.0, 0
        self.notes: list[str] = []

    def prompt(self, tokens: int) -> str:
        """It starts with a number of its own, so that no earlier run's prefix is in the cache."""
        count = max(round((tokens - self.fixed_tokens) / self.tokens_per_word), 1)
        return f"{random.randrange(10**8, 10**9)} {' '.join(random.choices(_WORDS.split(), k=count))}{_TASK}"

    def send(self, prompt: str, tokens: int) -> Reply:
        body = {"model": self.model, "max_tokens": tokens, "temperature": 0, "stream": True, **self.extra}
        body |= {"prompt": prompt} if self.task == "completion" else {"messages": [{"role": "user", "content": prompt}]}
        reply = self.endpoint.complete({**body, "stream_options": {"include_usage": True}})
        if not reply.arrivals:
            raise Fault("a stream had no tokens")
        return reply

    def warm_up(self) -> None:
        """Also learns how the server counts a prompt. Raises if it does not answer at all."""
        try:
            few = self.send(self.prompt(20), 8)
        except Fault as fault:
            if " gave 400" not in str(fault) and " gave 422" not in str(fault):
                raise
            self.extra = {}
            few = self.send(self.prompt(20), 8)
        counts = [each.usage.get("prompt_tokens") or 0 for each in (few, self.send(self.prompt(120), 16))]
        if counts[1] - counts[0] >= 50:
            self.tokens_per_word = (counts[1] - counts[0]) / 100
            self.fixed_tokens = counts[0] - 20 * self.tokens_per_word
        if not few.usage.get("completion_tokens"):
            self.notes.append("the server sends no usage, so pieces are counted as tokens, and rates may be too low")
        try:
            checks.listed(session := checks.Session(self.endpoint, self.model), {})
            self.context = session.context
        except Fault:
            self.context = 0  # it answers, which is all that a benchmark needs

    def _attempt(self, prompt: str) -> Reply | str:
        try:
            return self.send(prompt, self.output_tokens)
        except Fault as fault:
            return str(fault)

    def point(self, concurrency: int, prompt_tokens: int, requests: int = 0, cached: bool = False) -> Doc:
        requests = max(requests or max(3 * concurrency, 6), concurrency)
        prompts = (
            [self.prompt(prompt_tokens)] * requests if cached else [self.prompt(prompt_tokens) for _ in range(requests)]
        )
        if cached:
            self._attempt(prompts[0])
        pool, began, spent = ThreadPoolExecutor(concurrency), time.monotonic(), time.process_time()
        try:
            outcomes = list(pool.map(self._attempt, prompts))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        seconds, replies = time.monotonic() - began, [each for each in outcomes if isinstance(each, Reply)]
        errors = [each for each in outcomes if isinstance(each, str)]
        if time.process_time() - spent > 0.85 * seconds:
            self.notes.append(f"at {concurrency} streams the client used a whole core, so the server may be faster")
        if replies and sum(map(_tokens, replies)) < 0.9 * self.output_tokens * len(replies):
            self.notes.append("replies ended before their length, so the total rate holds more prompt work")
        found = {"concurrency": concurrency, "prompt_tokens": prompt_tokens, "cached": cached, "requests": requests}
        return (
            found
            | {"errors": len(errors), "error": "".join(errors[:1])}
            | (summary(replies, seconds) if replies else {})
        )


def measure(endpoint: Endpoint, model: str, task: str, settings: Doc, say: Say) -> Doc:
    generator, points = Generator(endpoint, model, task, settings["output_tokens"]), []
    say(f"{model}: warming up")
    generator.warm_up()
    longest = generator.context - settings["output_tokens"] - 16 if generator.context else math.inf
    lengths = list(dict.fromkeys(int(max(min(each, longest * 0.97), 1)) for each in settings["prompt_tokens"]))
    if lengths != settings["prompt_tokens"]:
        generator.notes.append(f"prompts were cut to fit the context of {generator.context} tokens")
    plan = [(streams, length, False) for length in lengths for streams in settings["concurrency"]]
    for streams, length, cached in plan + [(1, max(lengths), True)] * bool(settings.get("cached")):
        say(f"{model}: {streams} at once, {length} prompt tokens{', repeated' * cached}")
        points.append(generator.point(streams, length, 0 if cached else settings.get("requests", 0), cached))
    return {"points": points, "notes": list(dict.fromkeys(generator.notes))}
