"""Sums a host up for its gateways, which read that through its front door, and for `sparkfleet clients`."""

from __future__ import annotations

import json
import time

from ...contract import access
from ...contract.dispatch import SUMMARY, EventSummary, HostSummary, MemorySummary, ModelSummary
from ...contract.state import HostState, probation_of
from ...contract.status import Phase
from ..base import system
from ..base.records import Records
from ..probing import gpus, memory
from . import door, server, verification
from .linux import LOCAL
from .server import Server

# The whole has to fit into one of HAProxy's buffers.
_EVENTS, _LONGEST_DETAIL = 8, 200
# nvidia-smi is too dear to run at each look.
_CARDS_SECONDS = 30


def _state(each: Server, state: HostState) -> str:
    phase = each.phase()
    if state["stopped"]:
        return "stopped"
    if state["attempt"] and each.name in state["attempt"]["touched"]:
        return "loading" if each.is_on_demand else "switching"
    if phase in (Phase.WAITING, Phase.STARTING):
        return "loading" if each.is_on_demand else "starting"
    if phase == Phase.SERVING and not each.is_withheld():
        return "serving"
    return "asleep" if each.is_on_demand and each.is_wakeable() else "down"


class Summariser:
    def __init__(self) -> None:
        # By release id, for servers that an earlier sparkfleet verified without noting it.
        self.contexts: dict[str, int] = {}
        self.cards: list[MemorySummary] = []
        self.cards_read_at = float("-inf")

    def _context(self, each: Server, state: HostState) -> int:
        verified, release_id = state["verified"].get(each.name, {}), each.release["id"]
        if "context" in verified:
            return verified["context"]
        if release_id not in self.contexts and each.phase() == Phase.SERVING:
            self.contexts[release_id] = verification.stated_context(each)
        return self.contexts.get(release_id, 0)

    def _model(self, each: Server, state: HostState) -> ModelSummary:
        return ModelSummary(
            # A worker's rank answers to no name.
            names=[] if each.is_worker else [each.name, *each.release["aliases"]],
            engine=each.release["engine"],
            weights=each.release["model"],
            release=each.release["id"],
            state=_state(each, state),
            on_demand=each.is_on_demand,
            on_probation=bool(probation_of(state, each.name)),
            context=0 if each.is_worker else self._context(each, state),
            start_seconds=each.ledger()["start_seconds"],
        )

    def _memory(self, uses_gpus: bool) -> list[MemorySummary]:
        if uses_gpus and time.monotonic() - self.cards_read_at > _CARDS_SECONDS:
            self.cards_read_at = time.monotonic()
            self.cards = [
                MemorySummary(name=f"GPU {card['index']}", total=card["total"], free=card["free"] or 0)
                for card in gpus.cards().cards
                if card["total"]
            ]
        found = memory.meminfo()
        return [MemorySummary(name="System", total=found["MemTotal"], free=found["MemAvailable"]), *self.cards]

    def summary(self) -> HostSummary:
        records = Records()
        state = records.state()
        servers = server.last_good(LOCAL, state)
        return HostSummary(
            models={name: self._model(each, state) for name, each in servers.items()},
            memory=self._memory(any(each.release["devices"] for each in servers.values())),
            events=[
                EventSummary(at=each["at"], event=each["event"], detail=each["detail"][:_LONGEST_DETAIL])
                for each in records.history(_EVENTS)
            ],
        )

    def publish(self) -> None:
        if (group := LOCAL.door_group()) is not None:
            LOCAL.write(SUMMARY, json.dumps(self.summary()), 0o640, group)


def build_door() -> None:
    """Make the files that the proxy needs before it starts."""
    if account := system.account(access.PROXY.user):
        system.make_folder(access.ADMITTED.parent, 0o750, account[1])
        door.refresh(LOCAL)
        Summariser().publish()
