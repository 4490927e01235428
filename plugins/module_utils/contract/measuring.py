"""Requests and results of the jobs bench and selftest, a plan for tuning, and the exporter's settings."""

from __future__ import annotations

from typing import TypedDict

from .benchmarks import BenchSettings, Measurement
from .jobs import JobRequest, JobResult
from .tuning import Candidate, TuningSettings
from .words import FreeForm


class BenchRequest(JobRequest):
    # None for all that generate text.
    model: str | None
    settings: BenchSettings


class BenchResult(JobResult, total=False):
    # By model.
    results: dict[str, Measurement]


class Speed(TypedDict, total=False):
    """What the check `speed` measured. It is empty until that has run."""

    ttft_ms: int
    tok_s: float


class ServerSelftest(Speed):
    # Whether each check passed.
    checks: dict[str, bool]
    # The highest clock under load and the GPU's maximum, in MHz; or None for a server that puts no such load on a GPU.
    clock: list[int | None] | None
    kv_gib: float | None


class SelftestResult(JobResult, total=False):
    # None on a host with no GPU.
    container_sees_gpu: bool | None
    servers: dict[str, ServerSelftest]


class SelftestRow(TypedDict):
    row: str
    # "pass", "FAIL", "not checked", or nothing for a row that only informs.
    result: str
    detail: str


class SelftestReport(TypedDict):
    """What `sparkfleet selftest` stores. It names no host."""

    format: int
    ok: bool
    sparkfleet: str
    at: str
    hosts: list[list[SelftestRow]]


class PlannedCandidate(Candidate):
    # To the entry's args.
    changes: FreeForm


class TuningPlan(TypedDict):
    """What the controller asks of the job tune, and keeps in order to word the result."""

    model: str
    release: str
    settings: TuningSettings
    sizes: list[int]
    grid: dict[str, PlannedCandidate]


class ExporterSettings(TypedDict):
    """The file exporter.json."""

    port: int
    data_dir: str
    unified: bool
