"""The short calls that the controller can make. Each takes a request and returns a document.

Every call compiles what it imports afresh, which can take longer than its work. So each imports only what it needs.
"""

from __future__ import annotations

from collections.abc import Callable

from ..contract.errors import HostError
from ..contract.legacy import Doc
from .base import jobs, lease, system
from .base.records import Records


def _inspect(request: Doc) -> Doc:
    from . import inspection

    return inspection.inspect(request)


def _survey(_: Doc) -> Doc:
    from .serving import survey

    return survey.deployment([])


def _lock(request: Doc) -> Doc:
    holder = lease.take(request["owner"], request["seconds"], request.get("abandoned", ""))
    return {"holder": holder, **_survey(request)}


def _job(request: Doc) -> Doc:
    """Start the job if it is named, and follow it. Following renews the run's lock."""
    if holder := lease.holder():
        if holder["run"] == request["owner"]["run"]:
            lease.take(request["owner"], request["seconds"])
        elif "name" in request:
            raise HostError(f"another rollout holds the lock: {holder['by']}, since {holder['at']}")
    if "name" in request:
        jobs.start(request["id"], request["name"], {**request["request"], "secrets": request["secrets"]})
    status = jobs.follow(request["id"], request["wait"])
    return {**status, **_survey(request)} if "result" in status and request["survey"] else status


def _await_servers(_: Doc) -> Doc:
    from .serving import server
    from .serving.linux import LOCAL

    state = Records().state()
    for each in [] if state["stopped"] else server.last_good(LOCAL, state).values():
        if not system.is_active(each.unit):
            each.start()
        each.await_ready(lambda _: None, patient=True)
    return {}


def _ask(request: Doc) -> Doc:
    from ..endpoint import checks
    from ..endpoint.client import Fault
    from .serving import server
    from .serving.linux import LOCAL

    answers = {}
    for name, each in server.last_good(LOCAL).items():
        if request["model"] in ("", name) and each.release["task"] == "chat" and not each.is_worker:
            session = checks.Session(each.endpoint(each.policy["timeouts"]["request"]), name, "chat")
            try:
                checks.listed(session, {})
                answers[name] = session.ask(request["prompt"], stream=True).content.strip()
            except (Fault, checks.Doubt) as error:
                raise HostError(f"{name}: {error}") from error
    return {"texts": answers}


def _history(request: Doc) -> Doc:
    entries = Records().history(request["lines"])
    lines = [f"{entry['at']}  {entry['event']:<11}  {entry['by']}  {entry['detail']}".rstrip() for entry in entries]
    return {"texts": {"history": "\n".join(lines)} if lines else {}}


def _logs(request: Doc) -> Doc:
    from .serving import survey

    return survey.logs(request)


def _daemon_json(request: Doc) -> Doc:
    from .probing import daemon_json

    return {"changed": daemon_json.apply(request["wanted"])}


def _access(name: str) -> Callable[[Doc], Doc]:
    def call(request: Doc) -> Doc:
        from .access import services

        return services.CALLS[name](request)

    return call


CALLS: dict[str, Callable[[Doc], Doc]] = {
    "inspect": _inspect,
    "survey": _survey,
    "lock": _lock,
    "unlock": lambda request: {"changed": lease.give_back(request["run"])},
    "job": _job,
    "await_servers": _await_servers,
    "daemon_json": _daemon_json,
    "history": _history,
    "ask": _ask,
    "logs": _logs,
    **{name: _access(name) for name in ("make_identity", "make_tunnel_key", "end_tunnels", "publish", "prove")},
}
