"""Reads a host's history and logs, and asks its models. It changes nothing."""

from __future__ import annotations

from ..contract import access
from ..contract.errors import HostError
from ..contract.reading import AskRequest, HistoryRequest, LogsRequest, Reading
from .base import system
from .base.records import Records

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
    if not (servers or request["model"]):
        for name in (access.Service.PROXY, access.Service.CONNECTOR):
            if system.unit_states([unit := access.home(name).unit])[unit]["exists"]:
                texts[name], cursors[name] = _journal(unit, request, cursors.get(name, ""))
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
        if request["model"] in ("", name) and not each.is_worker:
            session = checks.Session(each.endpoint(each.policy["timeouts"]["request"]), name, "chat")
            try:
                checks.listed(session, {})
                answers[name] = session.ask(request["prompt"], stream=True).content.strip()
            except (Fault, checks.Doubt) as error:
                raise HostError(f"{name}: {error}") from error
    return {"texts": answers, "models": list(chats)}
