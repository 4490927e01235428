"""Decides which models on demand give way to another, and when. See docs/how-to/on-demand.md."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ...contract.release import OnDemand

# A model in use keeps its room for twice the time that it took to start, within these bounds.
SHORTEST_TURN, LONGEST_TURN = 10, 120
# It is idle after a quarter of that time with no request, within these bounds.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30


@dataclass
class Tenant:
    """A model on demand that runs."""

    name: str
    terms: OnDemand
    start_seconds: float
    served_seconds: float
    # Since its last request ended; 0 while one is open.
    unused_seconds: float
    is_yielding: bool

    @property
    def is_idle(self) -> bool:
        return self.unused_seconds >= min(max(self.start_seconds / 4, SHORTEST_PAUSE), LONGEST_PAUSE)

    @property
    def has_had_turn(self) -> bool:
        return self.served_seconds >= min(max(2 * self.start_seconds, SHORTEST_TURN), LONGEST_TURN)


def _full_cards(newcomer: OnDemand, others: list[OnDemand]) -> set[str]:
    taken: defaultdict[str, float] = defaultdict(float)
    for each in (newcomer, *others):
        for card, share in each["room"].items():
            taken[card] += share
    return {card for card in newcomer["room"] if round(taken[card], 6) > 1}


def _is_over_limit(newcomer: OnDemand, others: list[OnDemand]) -> bool:
    return 0 < newcomer["limit"] <= len(others)


def has_room(newcomer: OnDemand, others: list[OnDemand]) -> bool:
    return not (_is_over_limit(newcomer, others) or _full_cards(newcomer, others))


def in_the_way(newcomer: OnDemand, tenants: list[Tenant]) -> list[Tenant]:
    """Choose those that have to stop: idle ones first, and of like ones the least recently used."""
    staying = sorted(tenants, key=lambda each: (not each.is_idle, not each.is_yielding, -each.unused_seconds))
    leaving = []
    while full := _full_cards(newcomer, [each.terms for each in staying]):
        leaving.append(next(each for each in staying if full & set(each.terms["room"])))
        staying.remove(leaving[-1])
    while _is_over_limit(newcomer, [each.terms for each in staying]):
        leaving.append(staying.pop(0))
    return leaving


def may_go(leaving: list[Tenant]) -> bool:
    """Say whether all of these can be closed to new requests now."""
    return all(each.is_idle or each.has_had_turn or each.is_yielding for each in leaving)
