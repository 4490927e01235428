"""The caretaker: the service through which a host looks after itself between runs."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from .state import Event

UNIT = "sparkfleet-caretaker.service"
# Only root reads it, since a webhook's URL is its secret.
SETTINGS = Path("/etc/sparkfleet/caretaker.json")
DEFAULT_PROBATION_HOURS = 12


class CaretakerSettings(TypedDict):
    # The host's name in the inventory.
    host: str
    probation_hours: float
    # Empty for none.
    webhook: str
    # The environment with which to reach it.
    proxy: dict[str, str]
    # The folders whose disks it watches.
    folders: list[str]


class CaretakerRequest(TypedDict):
    # Under `settings`, the text of the file.
    secrets: dict[str, str]


class Notice(TypedDict):
    """An event that waits to be sent to the webhook."""

    event: Event
    # Empty for an event of the whole host.
    model: str
    text: str
    at: str


def default_settings() -> CaretakerSettings:
    return CaretakerSettings(host="", probation_hours=DEFAULT_PROBATION_HOURS, webhook="", proxy={}, folders=[])
