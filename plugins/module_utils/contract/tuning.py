"""The request and result of the job that tries other settings of one server."""

from __future__ import annotations

from typing import TypedDict

from .jobs import JobRequest, JobResult
from .release import MemoryNeed


class TuningSettings(TypedDict):
    concurrency: int
    prompt_tokens: int
    output_tokens: int
    # The most candidates to try.
    trials: int


class Candidate(TypedDict):
    """How a release that is to be tried differs from the original."""

    label: str
    id: str
    argv: list[str]
    memory: MemoryNeed


class TuningRequest(JobRequest):
    model: str
    # The id of the original.
    release: str
    settings: TuningSettings
    # The number of values of each setting, of which the first is the original's.
    sizes: list[int]
    # The allowed mixes of values, by `choice_key`.
    grid: dict[str, Candidate]


class Trial(TypedDict):
    choice: list[int]
    rates: list[float]
    # Why it has no rates.
    discarded: str


class TuningResult(JobResult, total=False):
    # The original's rates before the trials and after them.
    original: list[list[float]]
    trials: list[Trial]
    best: list[int]


def choice_key(choice: list[int]) -> str:
    """Name a choice of one value for each setting."""
    return ",".join(map(str, choice))
