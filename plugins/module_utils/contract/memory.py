"""GPUs and processes as a host reports them, and how much memory a release needs of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

from .release import Release
from .units import size

# Stands where a card's UUID would, for the host's own memory.
SYSTEM_POOL = "system"


class Card(TypedDict):
    """One GPU. A figure is None where nvidia-smi has none, as for a GB10's memory."""

    index: int
    uuid: str
    name: str
    driver: str
    total: int | None
    free: int | None
    celsius: int | None
    mhz: int | None
    max_mhz: int | None


class _EveryHolder(TypedDict):
    pid: int
    process: str
    container: str


class Holder(_EveryHolder, total=False):
    """A process that holds memory (`bytes`, on the card `uuid`), or a port (and then it has a systemd `unit`)."""

    bytes: int
    uuid: str
    unit: str


class Pool(TypedDict):
    """Memory that a release draws on: one card's, or the system's."""

    uuid: str
    total: int
    free: int


def holder_label(holder: Holder, containers: Mapping[str, str] | None = None) -> str:
    """Describe a process for a message. `containers` has the containers' names by their ids."""
    label = f"{holder['process']} (process {holder['pid']})"
    if container := holder["container"]:
        label += f" in the container {(containers or {}).get(container, container[:12])}"
    return label


def chosen_cards(cards: list[Card], devices: list[str]) -> list[Card]:
    """Return the cards that a release's CDI device names select."""
    names = {device.split("=")[1] for device in devices}
    return [card for card in cards if {"all", str(card["index"]), card["uuid"]} & names]


def memory_pools(release: Release, cards: list[Card], meminfo: Mapping[str, int]) -> list[Pool]:
    """Return the memory that a release draws on: each of its cards, or the system's."""
    if not release["devices"] or release["memory"]["unified"]:
        return [Pool(uuid=SYSTEM_POOL, total=meminfo["MemTotal"], free=meminfo["MemAvailable"])]
    pools = [
        Pool(uuid=card["uuid"], total=card["total"], free=card["free"] or 0)
        for card in chosen_cards(cards, release["devices"])
        if card["total"]
    ]
    return pools[: release["memory"]["cards"] or None]


def memory_demand(release: Release, pools: list[Pool]) -> dict[str, int]:
    """Return the bytes that must be free in each pool: vLLM's share, or else the weights spread over the pools."""
    if not pools:
        return {}
    need, total = release["memory"], sum(pool["total"] for pool in pools)
    # llama.cpp keeps what does not fit a card in system memory, so oversized weights are no error.
    share = need["share"] or min(need["bytes"] / total, 0.85)
    return {pool["uuid"]: int(share * pool["total"]) for pool in pools}


def memory_shortage(needed: int, free: int, holders: list[Holder], containers: Mapping[str, str] | None = None) -> str:
    """Say how much memory is lacking, and who holds the most."""
    biggest = sorted((holder for holder in holders if holder["bytes"]), key=lambda holder: -holder["bytes"])[:3]
    named = ", ".join(f"{holder_label(holder, containers)} holds {size(holder['bytes'])}" for holder in biggest)
    text = f"needs {size(needed)} of memory and {size(max(free, 0))} is free"
    return f"{text}: {named}" if named else text
