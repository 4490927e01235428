"""A benchmark's settings, its figures and its stored report. docs/how-to/bench.md has the definitions."""

from __future__ import annotations

from typing import TypedDict

from .words import FreeForm

REPORT_FORMAT = 1


class Case(TypedDict):
    """One question of a quality suite."""

    name: str
    prompt: str
    # What each rule wants, by the rule's name.
    rules: FreeForm
    tools: list[FreeForm]
    # Lines of filler that take the place of the word PADDING.
    padding: int
    max_tokens: int


class _EveryLoad(TypedDict):
    concurrency: list[int]
    prompt_tokens: list[int]
    output_tokens: int


class LoadSettings(_EveryLoad, total=False):
    """The loads to measure: each number of streams with each length of prompt."""

    # For each load; 0 means three a stream.
    requests: int
    # Whether to measure one repeated prompt too.
    cached: bool


class BenchSettings(LoadSettings):
    cases: list[Case]


class GateSettings(BenchSettings):
    """The benchmark in which a new release must not be worse than the old."""

    # In percent.
    max_slowdown: float


class Figures(TypedDict, total=False):
    """What the replies to one load showed. A percentile is None if no reply came in more than one piece."""

    ttft_ms_p50: float | None
    ttft_ms_p90: float | None
    ttft_ms_p99: float | None
    itl_ms_p50: float | None
    itl_ms_p90: float | None
    itl_ms_p99: float | None
    decode_tok_s_p50: float | None
    decode_tok_s_p90: float | None
    decode_tok_s_p99: float | None
    total_tok_s: float
    output_tokens: int
    prompt_tokens_counted: int
    # None if the server does not say.
    cached_tokens: int | None
    seconds: float
    # Of the series ttft_ms and decode_tok_s, as a share of the mean.
    noise: dict[str, float]


class Point(Figures):
    """One load. It has no figures if every request failed."""

    concurrency: int
    prompt_tokens: int
    cached: bool
    requests: int
    errors: int
    # The first of them.
    error: str


class Score(TypedDict):
    # The share of the rules that hold, and the names of the others.
    score: float
    failed: list[str]


class CaseResult(Score):
    name: str
    prompt: str
    answer: str
    error: str


class Quality(TypedDict):
    score: float
    passed: int
    cases: list[CaseResult]


class Measurement(TypedDict):
    """One model's benchmark."""

    points: list[Point]
    # What a reader of the figures has to know.
    notes: list[str]
    quality: Quality | None


class Published(TypedDict):
    tok_s: float
    source: str


class Deployment(TypedDict):
    """What a figure depends on."""

    host: str
    hardware: str
    gpus: list[str]
    driver: str | None
    release: str
    image: str
    digest: str
    weights: str
    commit: str | None
    command: str
    ceiling_tok_s: int | None
    published: Published | None


class Result(Measurement):
    # A host's name, or a URL.
    target: str
    model: str
    deployments: list[Deployment]


class Summary(TypedDict):
    """What one model's measurements come to, over all its hosts, at the shortest prompt."""

    model: str
    targets: list[str]
    prompt_tokens: int
    # The median of the hosts at the lightest load, which is `users` streams, with its samples and the largest noise.
    tok_s: float
    ttft_ms: float
    users: int
    samples: int
    noise: float
    # The most streams that were measured to keep `min_tok_s` each, summed over the hosts.
    streams: int
    min_tok_s: float
    # Whether a host still kept that speed at the heaviest load, and so may take more.
    may_take_more: bool
    slow: list[str]


class _Summarised(TypedDict, total=False):
    # The reports of earlier releases have none.
    summary: list[Summary]


class Report(Point, _Summarised):
    """What `sparkfleet bench` stores. The first point of its first result also stands at the top."""

    format: int
    ok: bool
    at: str
    command: str
    settings: LoadSettings
    results: list[Result]


class Difference(TypedDict):
    """One figure of two benchmarks."""

    # The load, and the figure's name for people.
    at: str
    figure: str
    before: float
    after: float
    # Both in percent. There is no change from 0.
    change: float | None
    noise: float
    worse: bool
