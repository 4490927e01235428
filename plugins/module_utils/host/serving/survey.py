"""What a host serves, and how that is."""

from __future__ import annotations

from ...contract.state import THE_HOST, ServerSurvey, Survey, kept_releases
from ...contract.status import Phase
from ..base import system
from ..base.records import Records, public
from . import server
from .linux import LOCAL
from .server import Server

_EVENTS_READ = 20


def of_server(each: Server, is_active: bool) -> ServerSurvey:
    ledger, status = each.ledger(), each.status()
    return ServerSurvey(
        release=public(each.release),
        health=each.health(is_active),
        why=status.get("why", ""),
        is_restarting=is_active and status.get("phase") == Phase.ENDED,
        enabled=each.unit in each.platform.servers_at_boot(),
        container=each.container(),
        swapped=each.is_swapped(),
        restarts=ledger["restarts"],
        withheld=each.is_withheld(),
        incident=ledger["incident"],
        served_seconds=each.served_seconds(),
        failures=each.service()["failures"],
        retry_at=ledger["retry_at"],
        start_seconds=ledger["start_seconds"],
    )


def deployment() -> Survey:
    records = Records()
    state = records.state()
    servers = server.last_good(LOCAL, state)
    units = system.unit_states([each.unit for each in servers.values()])
    previous = records.releases(state["previous"])
    if len(previous) < len(state["previous"]):
        previous = {}  # a rollback to a part of the set would remove the rest
    others = kept_releases(state).difference(state["last_good"].values(), state["previous"].values())
    if state["is_rolled_back"] is None:
        state["is_rolled_back"] = records.ends_with_rollback()
    return Survey(
        state=state,
        units=units,
        previous=[public(release) for release in previous.values()],
        ways_back=[public(release) for release in map(records.find_release, sorted(others)) if release],
        servers={name: of_server(each, units[each.unit]["active"]) for name, each in servers.items()},
        events=[each for each in records.history(_EVENTS_READ) if each["by"] == THE_HOST],
        damage=records.damage(state),
    )
