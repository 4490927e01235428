"""Requests and replies of the calls that read something for the user: history, logs, usage and a model's answer."""

from __future__ import annotations

from typing import TypedDict

from .dispatch import HostSummary, UsageRow
from .state import HistoryEntry


class HistoryRequest(TypedDict):
    lines: int


class UsageRequest(TypedDict):
    # How many days, with today; 0 for all.
    days: int


class AskRequest(TypedDict):
    # Empty for all.
    model: str
    prompt: str


class _EveryLogsRequest(TypedDict):
    # Empty for all.
    model: str
    lines: int
    # Whether to show quarantined releases' logs beside those of the running ones.
    failed: bool


class LogsRequest(_EveryLogsRequest, total=False):
    # As journalctl takes it.
    since: str
    # By title: the place in the journal up to which an earlier call has read.
    cursors: dict[str, str]


class _EveryReading(TypedDict):
    # Text to show, by its title.
    texts: dict[str, str]


class Reading(_EveryReading, total=False):
    # The models that the request could have named.
    models: list[str]
    entries: list[HistoryEntry]
    summary: HostSummary
    # None on a host to which no client can connect.
    usage: list[UsageRow] | None
    cursors: dict[str, str]
