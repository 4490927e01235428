"""What a host serves, and how that is."""

from __future__ import annotations

from ...contract.jobs import LogsRequest, Texts
from ...contract.state import THE_HOST, ServerSurvey, Survey
from ..base import system
from ..base.records import Records, public
from . import server
from .linux import LOCAL
from .server import Server

_EVENTS_READ = 20


def of_server(each: Server, is_active: bool) -> ServerSurvey:
    ledger = each.ledger()
    return ServerSurvey(
        release=public(each.release),
        health=each.health(is_active),
        enabled=each.unit in each.platform.servers_at_boot(),
        container=each.container(),
        swapped=each.is_swapped(),
        restarts=ledger["restarts"],
        withheld=each.is_withheld(),
        incident=ledger["incident"],
        served_seconds=each.served_seconds(),
        failures=each.service()["failures"],
        retry_at=ledger["retry_at"],
    )


def deployment(more_units: list[str]) -> Survey:
    records = Records()
    state = records.state()
    servers = server.last_good(LOCAL, state)
    units = system.unit_states([*more_units, *(each.unit for each in servers.values())])
    previous = records.releases(state["previous"])
    if len(previous) < len(state["previous"]):
        previous = {}  # a rollback to a part of the set would remove the rest
    return Survey(
        state=state,
        units=units,
        previous=[public(release) for release in previous.values()],
        servers={name: of_server(each, units[each.unit]["active"]) for name, each in servers.items()},
        events=[each for each in records.history(_EVENTS_READ) if each["by"] == THE_HOST],
        damage=records.damage(state),
    )


def logs(request: LogsRequest) -> Texts:
    """Return the servers' journals, and the kept logs of failed releases: if asked for, or if no other serves."""
    records, lines = Records(), request["lines"]
    state = records.state()
    servers = server.last_good(LOCAL, state)
    texts = {name: each.log(lines=lines) for name, each in servers.items() if request["model"] in ("", name)}
    for release_id, entry in state["quarantine"].items():
        name = entry["model"]
        if request["model"] in ("", name) and (request["failed"] or name not in servers):
            kept = records.failure_log(release_id).splitlines()[-lines:]
            texts[f"{name} (failed release {release_id})"] = "\n".join(kept)
    return Texts(texts=texts)
