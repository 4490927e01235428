"""Reads a host's history, logs and usage, and asks its models. It changes nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..contract import access
from ..contract.errors import HostError
from ..contract.reading import AskRequest, HistoryRequest, LogsRequest, Reading, UsageRequest
from .base import system
from .base.records import Records

if TYPE_CHECKING:
    from ..contract.calls import Nothing

_CURSOR = "-- cursor: "


def history(request: HistoryRequest) -> Reading:
    entries = Records().history(request["lines"])
    lines = [f"{entry['at']}  {entry['event']:<11}  {entry['by']}  {entry['detail']}".rstrip() for entry in entries]
    return {"texts": {"history": "\n".join(lines)} if lines else {}, "entries": entries}


def _journal(unit: str, request: LogsRequest, cursor: str) -> tuple[str, str]:
    """Return a unit's lines with their times, and the place at which they end."""
    options = ["--no-pager", "--quiet", "--all", "--utc", "--no-hostname", "--output=short-iso", "--show-cursor"]
    if cursor:
        options.append(f"--after-cursor={cursor}")
    elif request.get("since"):
        # Beside --since, some versions take --lines for the first lines and others for the last.
        options.append(f"--since={request['since']}")
    else:
        options.append(f"--lines={request['lines']}")
    status, output = system.attempt("journalctl", *options, "--unit", unit)
    if status and output:
        raise HostError(f"journalctl failed: {output[-300:]}")
    text, _, end = output.rpartition(_CURSOR) if _CURSOR in output else (output, "", cursor)
    lines = text.splitlines()
    return "\n".join(lines if cursor else lines[-request["lines"] :]), end


def _has_entrance() -> bool:
    return (access.PROXY.folder / access.ACCESS_LIST).exists()


def _service_units(has_servers: bool) -> dict[str, str]:
    """Name the units of the host's gateway and connector, by title. A mere front door logs no requests."""
    units = {"connector": access.CONNECTOR.unit}
    if _has_entrance():
        units = {"proxy": access.PROXY.unit, "dispatcher": access.DISPATCHER_UNITS[1], **units}
    elif not has_servers:
        units["proxy"] = access.PROXY.unit
    states = system.unit_states(list(units.values()))
    return {title: unit for title, unit in units.items() if states[unit]["exists"]}


def summary(_: Nothing) -> Reading:
    from .serving.summary import Summariser

    return {"texts": {}, "summary": Summariser().summary()}


def usage(request: UsageRequest) -> Reading:
    from .dispatching import usage as counted

    rows = counted.stored(counted.day(request["days"] - 1) if request["days"] else "")
    return {"texts": {}, "usage": rows if rows or _has_entrance() else None}


def logs(request: LogsRequest) -> Reading:
    """Return the servers' journals, and the kept logs of failed releases: if asked for, or if no other serves."""
    from .serving import server
    from .serving.linux import LOCAL

    records, texts, cursors = Records(), {}, request.get("cursors", {})
    state = records.state()
    servers = server.last_good(LOCAL, state)
    for name, each in servers.items():
        if request["model"] in ("", name):
            text, cursors[name] = _journal(each.unit, request, cursors.get(name, ""))
            texts[name] = each.without_secrets(text)
    if not request["model"]:
        for title, unit in _service_units(has_servers=bool(servers)).items():
            texts[title], cursors[title] = _journal(unit, request, cursors.get(title, ""))
    for release_id, entry in state["quarantine"].items():
        name = entry["model"]
        if request["model"] in ("", name) and (request["failed"] or name not in servers) and "cursors" not in request:
            kept = records.failure_log(release_id).splitlines()[-request["lines"] :]
            texts[f"{name} (failed release {release_id})"] = "\n".join(kept)
    models = [*servers, *(entry["model"] for entry in state["quarantine"].values())]
    return {"texts": texts, "models": models, "cursors": cursors}


def ask(request: AskRequest) -> Reading:
    """Put a question to each chat model, or to the one that is named."""
    from ..endpoint import checks
    from ..endpoint.client import Fault
    from .serving import server
    from .serving.linux import LOCAL

    chats = {name: each for name, each in server.last_good(LOCAL).items() if each.release["task"] == "chat"}
    answers = {}
    for name, each in chats.items():
        if request["model"] in ("", name) and each.is_on_demand and not each.is_awake():
            answers[name] = f"(It is asleep. `sparkfleet start --model {name}` loads it.)"
        elif request["model"] in ("", name) and not each.is_worker:
            session = checks.Session(each.endpoint(each.policy["timeouts"]["request"]), name, "chat")
            try:
                checks.listed(session, {})
                answers[name] = session.ask(request["prompt"], stream=True).content.strip()
            except (Fault, checks.Doubt) as error:
                raise HostError(f"{name}: {error}") from error
    return {"texts": answers, "models": list(chats)}
