"""Measures a server's speed with streams of made-up prompts. docs/how-to/bench.md has the definitions."""

import itertools
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor

from ..contract.benchmarks import Figures, LoadSettings, Measurement, Point
from ..contract.words import FreeForm, Say
from . import checks
from .client import Endpoint, Fault, Reply

# The statuses with which servers refuse a parameter.
_REFUSED = (400, 422)
_WORDS = (
    "river stone market window garden letter winter morning paper island engine silver forest bridge music table "
    "yellow north summer glass city horse bread night water field light story road house green small"
)
_TASK = "\nWrite a very long story that uses these words."


def percentile(values: list[float], rank: float) -> float:
    """Interpolate between the two nearest values."""
    ordered, place = sorted(values), (len(values) - 1) * rank / 100
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def noise(values: list[float]) -> float:
    """Return twice the standard error, as a share of the mean."""
    mean = sum(values) / len(values)
    variance = sum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)
    return 2 * math.sqrt(variance / len(values)) / mean if mean else 0


def _tokens(reply: Reply) -> int:
    return int(reply.usage.get("completion_tokens") or len(reply.arrivals))


def _later_tokens(reply: Reply) -> int:
    """Count the tokens after the first piece. Usage does not say how many that held, so its length tells."""
    tokens = _tokens(reply)
    if tokens <= len(reply.arrivals) * 1.1 or not sum(reply.lengths):
        return tokens - 1
    return tokens - max(round(tokens * reply.lengths[0] / sum(reply.lengths)), 1)


def _decoding_seconds(reply: Reply) -> float:
    """Time a reply from its first piece. One that is made to go past its end can close with tokens of no text."""
    seconds = reply.arrivals[-1] - reply.arrivals[0]
    has_silent_tail = reply.finished - reply.arrivals[-1] > 2.5 * seconds / (len(reply.arrivals) - 1)
    return reply.finished - reply.arrivals[0] if has_silent_tail else seconds


def _tokens_in_a_piece(reply: Reply) -> float:
    spoken = _later_tokens(reply) * (reply.arrivals[-1] - reply.arrivals[0]) / _decoding_seconds(reply)
    return spoken / (len(reply.arrivals) - 1)


def _ranked(values: list[float], rank: int) -> float | None:
    return round(percentile(values, rank), 2) if values else None


def _gaps_ms(reply: Reply) -> list[float]:
    """List the times between a reply's pieces, for one token."""
    return [
        (later - earlier) * 1000 / _tokens_in_a_piece(reply) for earlier, later in itertools.pairwise(reply.arrivals)
    ]


def _cached_tokens(replies: list[Reply]) -> int | None:
    counts = [(each.usage.get("prompt_tokens_details") or {}).get("cached_tokens") for each in replies]
    stated = [count for count in counts if count is not None]
    return sum(stated) if stated else None


def summary(replies: list[Reply], seconds: float) -> Figures:
    """Work out the figures of replies that took so many seconds together."""
    streamed = [each for each in replies if each.arrivals[-1] > each.arrivals[0] and _later_tokens(each) > 0]
    first = [each.arrivals[0] * 1000 for each in replies]
    gaps = [gap for each in streamed for gap in _gaps_ms(each)]
    rates = [_later_tokens(each) / _decoding_seconds(each) for each in streamed]
    series = {"ttft_ms": first, "decode_tok_s": rates}
    return Figures(
        ttft_ms_p50=_ranked(first, 50),
        ttft_ms_p90=_ranked(first, 90),
        ttft_ms_p99=_ranked(first, 99),
        itl_ms_p50=_ranked(gaps, 50),
        itl_ms_p90=_ranked(gaps, 90),
        itl_ms_p99=_ranked(gaps, 99),
        decode_tok_s_p50=_ranked(rates, 50),
        decode_tok_s_p90=_ranked(rates, 90),
        decode_tok_s_p99=_ranked(rates, 99),
        total_tok_s=round(sum(map(_tokens, replies)) / seconds, 2),
        output_tokens=sum(map(_tokens, replies)),
        prompt_tokens_counted=sum(each.usage.get("prompt_tokens") or 0 for each in replies),
        cached_tokens=_cached_tokens(replies),
        seconds=round(seconds, 3),
        noise={name: round(noise(values), 4) for name, values in series.items() if values},
    )


class Generator:
    """Puts load on one model. Its `notes` say what makes the figures less exact."""

    def __init__(self, endpoint: Endpoint, model: str, task: str, output_tokens: int) -> None:
        self.endpoint, self.model, self.task, self.output_tokens = endpoint, model, task, output_tokens
        self.extra: FreeForm = {"ignore_eos": True}
        self.fixed_tokens, self.tokens_per_word, self.context = 0.0, 1.0, 0
        self.notes: list[str] = []

    def prompt(self, tokens: int) -> str:
        """Make up a prompt. It starts with a number of its own, so that no prefix of it is in the KV cache."""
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
        """Send the first requests, and learn how the server counts a prompt. Raises if it does not answer."""
        try:
            few = self.send(self.prompt(20), 8)
        except Fault as fault:
            if fault.status not in _REFUSED:
                raise
            self.extra = {}
            few = self.send(self.prompt(20), 8)
            self.notes.append("the server refuses ignore_eos, so replies may end before their length")
        counts = [each.usage.get("prompt_tokens") or 0 for each in (few, self.send(self.prompt(120), 16))]
        if counts[1] - counts[0] >= 50:
            self.tokens_per_word = (counts[1] - counts[0]) / 100
            self.fixed_tokens = counts[0] - 20 * self.tokens_per_word
        else:
            self.notes.append("the server does not count prompt tokens, so a word is taken as one token")
        if not few.usage.get("completion_tokens"):
            self.notes.append("the server sends no usage, so pieces are counted as tokens, and rates may be too low")
        try:
            checks.listed(session := checks.Session(self.endpoint, self.model), {})
            self.context = session.context
        except Fault as fault:
            self.notes.append(f"prompts were not fitted to the context, which is unknown: {fault}")

    def _attempt(self, prompt: str) -> Reply | str:
        try:
            return self.send(prompt, self.output_tokens)
        except Fault as fault:
            return str(fault)

    def _prompts(self, tokens: int, count: int, cached: bool) -> list[str]:
        if not cached:
            return [self.prompt(tokens) for _ in range(count)]
        prompt = self.prompt(tokens)
        if isinstance(error := self._attempt(prompt), str):
            self.notes.append(f"the repeated prompt may not have been in the KV cache at first: {error}")
        return [prompt] * count

    def point(self, concurrency: int, prompt_tokens: int, requests: int = 0, cached: bool = False) -> Point:
        """Measure one load."""
        requests = max(requests or max(3 * concurrency, 6), concurrency)
        prompts = self._prompts(prompt_tokens, requests, cached)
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
        figures = summary(replies, seconds) if replies else Figures()
        return {
            "concurrency": concurrency,
            "prompt_tokens": prompt_tokens,
            "cached": cached,
            "requests": requests,
            "errors": len(errors),
            "error": "".join(errors[:1]),
            **figures,
        }


def measure(endpoint: Endpoint, model: str, task: str, settings: LoadSettings, say: Say) -> Measurement:
    """Measure each load of the settings."""
    generator, points = Generator(endpoint, model, task, settings["output_tokens"]), []
    say(f"{model}: warming up")
    generator.warm_up()
    longest = generator.context - settings["output_tokens"] - 16 if generator.context else math.inf
    lengths = list(dict.fromkeys(int(max(min(each, longest * 0.97), 1)) for each in settings["prompt_tokens"]))
    if lengths != settings["prompt_tokens"]:
        generator.notes.append(f"prompts were cut to fit the context of {generator.context} tokens")
    plan = [(streams, length, False) for length in lengths for streams in settings["concurrency"]]
    if settings.get("cached"):
        plan.append((1, max(lengths), True))
    for streams, length, cached in plan:
        say(f"{model}: {streams} at once, {length} prompt tokens{', repeated' * cached}")
        points.append(generator.point(streams, length, 0 if cached else settings.get("requests", 0), cached))
    return Measurement(points=points, notes=list(dict.fromkeys(generator.notes)), quality=None)
