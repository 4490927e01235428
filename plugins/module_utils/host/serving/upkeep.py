"""Day-two jobs on one host."""

from __future__ import annotations

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.units import now
from ...contract.words import Say
from ..base import records, system
from . import door, server, transaction


def stop(request: Doc, say: Say) -> Doc:
    """Servers stay stopped, across boots and runs, until someone starts them."""
    with system.exclusive("switch"):
        transaction.recover(say)
        state = records.state()
        if state["stopped"]:
            return {"changed": False, "notes": ["already stopped"]}
        records.save_state({**state, "stopped": {"by": request["by"], "at": now()}})
        door.drain(servers := list(server.last_good(state).values()), say)
        for each in servers:
            say(f"{each.name}: stop")
            each.stop()
        records.note("stopped", request["by"], ", ".join(state["last_good"]))
        return {"changed": True, "notes": ["stopped; `sparkfleet start` brings the servers back"]}


def _keep_last_good(request: Doc, say: Say, **options: object) -> Doc:
    releases = [{"id": release_id} for release_id in records.state()["last_good"].values()]
    return transaction.Switch({**request, "releases": releases, **options}, say).run()


def start(request: Doc, say: Say) -> Doc:
    with system.exclusive("switch"):
        transaction.recover(say)
        records.save_state({**records.state(), "stopped": None})
        return _keep_last_good(request, say, event="started")


def verify(request: Doc, say: Say) -> Doc:
    with system.exclusive("switch"):
        transaction.recover(say)
        for name, each in server.last_good(records.state()).items():
            if (health := each.health()) != "healthy":
                raise HostError(f"{name} is {health}; `sparkfleet start` or site.yml brings it back")
        return _keep_last_good(request, say, verify=True)


def unhold(request: Doc, _: Say) -> Doc:
    with system.exclusive("switch"):
        state = records.state()
        if not state["hold"]:
            return {"changed": False, "notes": ["was not held"]}
        records.save_state({**state, "hold": None})
        records.note("unheld", request["by"], "")
        return {"changed": True, "notes": ["follows the inventory again from the next run"]}
