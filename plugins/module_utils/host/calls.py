"""Answers the controller's short calls, and has the handlers that belong to no one subject.

As an Ansible module, a call compiles what it imports afresh, which can take longer than its work.
So each imports only what it needs.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ..contract import operations
from ..contract.errors import HostError
from ..contract.fetching import SHARE_UNIT
from . import handlers
from .base import deadline, jobs, lease, system
from .base.records import Records

if TYPE_CHECKING:
    from ..contract.access import Changed
    from ..contract.calls import (
        DaemonJsonRequest,
        LeaseRequest,
        LockReply,
        LockRequest,
        Nothing,
        Poll,
        PollReply,
        RenewReply,
        UnlockRequest,
    )
    from ..contract.state import Survey
    from ..contract.words import FreeForm

    # Ansible sends a host only the modules that an import names, and these hold handlers.
    from . import inspection, reading  # noqa: F401
    from .access import services  # noqa: F401


def answer(name: str, request: FreeForm) -> object:
    call = operations.CALLS[name]
    handler = handlers.load(call.handler)
    return deadline.within(call.seconds, f"the call {name}", lambda: handler(request))


def survey(_: Nothing) -> Survey:
    from .serving.survey import deployment

    return deployment()


def lock(request: LockRequest) -> LockReply:
    holder = lease.take(request["owner"], request["seconds"], request["abandoned"])
    return {"holder": holder, "survey": survey({})}


def renew(request: LeaseRequest) -> RenewReply:
    """Extend the lock if the run still has it. One that was freed is not taken again."""
    holder = lease.holder()
    if not holder or holder["run"] != request["owner"]["run"]:
        return {"held": False}
    return {"held": lease.take(request["owner"], request["seconds"]) is None}


def unlock(request: UnlockRequest) -> Changed:
    is_freed = lease.give_back(request["run"])
    if is_freed and Path("/run/systemd/transient", SHARE_UNIT).exists():
        system.attempt("systemctl", "stop", SHARE_UNIT)
    return {"changed": is_freed}


def poll(request: Poll) -> PollReply:
    """Start a job if its request is given, and follow it. A job that takes long keeps its host's lock alive too."""
    if "request" in request:
        holder = lease.holder()
        if holder and holder["run"] != request["owner"]["run"]:
            raise HostError(f"another rollout holds the lock: {holder['by']}, since {holder['at']}")
        jobs.start(request["id"], request["name"], {**request["request"], "secrets": request["secrets"]})
    else:
        renew(request)
    # While the job works, and not when the controller waits for its result.
    look = handlers.load("serving.survey.deployment") if operations.JOBS[request["name"]].surveys else None
    status = jobs.follow(request["id"], request["wait"])
    if "result" not in status:
        return {"progress": status["progress"]}
    if look:
        return {"result": status["result"], "survey": look()}
    return {"result": status["result"]}


def await_servers(_: Nothing) -> Nothing:
    """Start the servers that a reboot or a restart of Docker has left down, and wait until all are ready."""
    from .serving import server
    from .serving.linux import LOCAL

    state = Records().state()
    if state["stopped"]:
        return {}
    for each in server.last_good(LOCAL, state).values():
        if each.is_on_demand:
            continue
        if not system.is_active(each.unit):
            each.start()
        each.await_ready(lambda _: None, patient=True)
    return {}


def daemon_json(request: DaemonJsonRequest) -> Changed:
    from .probing.daemon_json import apply

    return {"changed": apply(request["wanted"])}


def make_identity(_: Nothing) -> Changed:
    from .access import proxy

    return {"changed": proxy.make_identity()}


def make_tunnel_key(_: Nothing) -> Changed:
    from .access import connector

    return {"changed": connector.make_tunnel_key()}


def end_tunnels(_: Nothing) -> Changed:
    from .access import relay

    return {"changed": relay.end_tunnels()}
