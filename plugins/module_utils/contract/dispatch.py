"""What a gateway's dispatcher is told, what it learns from hosts, and what it counts."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from .words import Word

SOCKET = "/run/sparkfleet-dispatcher.sock"
# Files of the proxy's publication.
CATALOG, PAGE = "catalog.json", "page.html"
USAGE = Path("/var/lib/sparkfleet-usage")
# What a host's front door tells gateways of it.
SUMMARY = Path("/run/sparkfleet-door/summary.json")
# With an engine's port, the files by which the door tells that a client waits for it, and that one has used it.
WANTED_NOTE, USED_NOTE = "wanted-", "used-"

# The routes that take a body which names a model.
TEXT_ROUTES = ("chat/completions", "completions", "embeddings", "responses", "messages", "messages/count_tokens")
MODEL_ROUTES = (*TEXT_ROUTES, "rerank", "score", "audio/transcriptions", "audio/translations", "audio/speech")
# Stands for the model of a request that was refused before its model was known.
NO_MODEL = "-"


class Offer(TypedDict):
    """One name that clients can ask for."""

    # The model's own name, which differs for an alias.
    model: str
    task: str


class Terms(TypedDict):
    """What holds for a key, besides its models and its rate."""

    admin: bool
    # 0 for no limit.
    daily_tokens: int
    # The last day on which it is valid, as YYYY-MM-DD in UTC, or nothing.
    expires: str


class Catalog(TypedDict):
    offers: dict[str, Offer]
    routes: dict[str, list[str]]
    keys: dict[str, Terms]
    # Each host's name, by HAProxy's name for it.
    hosts: dict[str, str]


class Demand(Word):
    """What a front door says of a model that is started on demand. A gateway prefers them in this order."""

    OPEN = "open"
    LOADING = "loading"
    # It is stopped, and can start without stopping another.
    ROOM = "room"
    ASLEEP = "asleep"
    # It can start once its host's switch has ended.
    SWITCHING = "switching"
    # No request will start it.
    FAILED = "failed"


class ModelSummary(TypedDict):
    # Its name and its aliases.
    names: list[str]
    engine: str
    weights: str
    release: str
    state: str
    on_demand: bool
    on_probation: bool
    # In tokens; 0 if the engine does not say.
    context: int
    # How long its last start took; 0 if that is not known.
    start_seconds: float


class MemorySummary(TypedDict):
    name: str
    total: int
    free: int


class EventSummary(TypedDict):
    at: str
    event: str
    detail: str


class HostSummary(TypedDict):
    models: dict[str, ModelSummary]
    memory: list[MemorySummary]
    # The latest, the oldest first.
    events: list[EventSummary]


class Counts(TypedDict):
    requests: int
    errors: int
    # Replies that should have had a count of tokens and had none, as when a client leaves a stream.
    uncounted: int
    # With the cached ones.
    input_tokens: int
    cached_tokens: int
    output_tokens: int


class UsageRow(Counts):
    # YYYY-MM-DD in UTC. It is empty for the sum of the days that are no longer kept apart.
    day: str
    key: str
    model: str


def no_counts() -> Counts:
    return Counts(requests=0, errors=0, uncounted=0, input_tokens=0, cached_tokens=0, output_tokens=0)


def add_counts(total: Counts, more: Counts) -> None:
    total["requests"] += more["requests"]
    total["errors"] += more["errors"]
    total["uncounted"] += more["uncounted"]
    total["input_tokens"] += more["input_tokens"]
    total["cached_tokens"] += more["cached_tokens"]
    total["output_tokens"] += more["output_tokens"]


def totals(rows: list[UsageRow]) -> dict[str, dict[str, Counts]]:
    """Add up the days, by key and then by model."""
    found: dict[str, dict[str, Counts]] = {}
    for row in rows:
        add_counts(found.setdefault(row["key"], {}).setdefault(row["model"], no_counts()), row)
    return found


def least_context(names: list[str], hosts: list[HostSummary]) -> int:
    """Return the longest context that every replica of these names can take, or 0 if one of them does not say."""
    replicas = [each for host in hosts for each in host["models"].values() if set(names) & set(each["names"])]
    return min((each["context"] for each in replicas), default=0)
