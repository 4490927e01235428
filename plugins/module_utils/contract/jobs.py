"""Requests and results of the jobs that change what a host serves, and what all jobs have in common."""

from __future__ import annotations

from typing import TypedDict

from .benchmarks import GateSettings
from .release import Release
from .state import Event, Rollout


class JobRequest(TypedDict):
    """What every job is told. It is all that verify, unhold and clear need."""

    by: str
    rollout: Rollout
    data_dir: str


class JobResult(TypedDict, total=False):
    changed: bool
    # For the run's report.
    notes: list[str]
    # For the report too, where nobody can miss them: a check that could not run, or a fallback that matters.
    warnings: list[str]
    # The rest only if it failed: why, the engine's log, and whose.
    error: str
    log: str
    model: str
    release: str
    # Whether the release itself is at fault: its image refused it, or it failed here.
    refused: bool
    quarantined: bool
    # The models that went back to their last good release, or why they did not.
    restored: list[str]
    restore_error: str


class JobStatus(TypedDict, total=False):
    """A job's `progress` while it runs, and then its `result`."""

    progress: str
    result: JobResult


class StoredRelease(TypedDict):
    """Names a release of which the host has the record."""

    id: str


class _EverySwitch(JobRequest):
    # All that the host is to serve.
    releases: list[Release | StoredRelease]


class SwitchRequest(_EverySwitch, total=False):
    # Each whole release's secret variables, by its id.
    secrets: dict[str, dict[str, str]]
    # Whether to try a quarantined release again.
    retry: bool
    # Seconds for which a new release has to last before it is kept.
    soak: float
    # The benchmark in which a new release must not be worse than the old.
    gate: GateSettings
    # Models to verify although they keep running; or, with `verify`, all of them.
    recheck: list[str]
    verify: bool
    # A model on demand that is to run afterwards.
    awake: str
    # Whether the host is to stay at this set until someone lifts the hold.
    hold: bool
    # What the history is to call it.
    event: Event


class StartRequest(JobRequest, total=False):
    # A model on demand, to load now.
    model: str


class StopRequest(JobRequest, total=False):
    # A model on demand, to stop alone and only until its next request.
    model: str
    # The user's own words, for whoever finds the host stopped.
    reason: str
