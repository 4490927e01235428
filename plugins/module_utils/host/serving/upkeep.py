"""Day-two jobs on one host."""

from __future__ import annotations

from ...contract.caretaking import SETTINGS, CaretakerRequest
from ...contract.errors import HostError
from ...contract.jobs import JobRequest, JobResult, StoredRelease, SwitchRequest
from ...contract.state import Event, Health, Mark
from ...contract.units import now
from ...contract.words import Say
from ..base import system
from ..base.platform import Launcher
from ..base.records import Records
from . import door, recovery, server
from .launching import LAUNCHER
from .transaction import Switch


def stop(request: JobRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    """Stop the servers. They stay stopped, across boots and runs, until someone starts them."""
    records = Records(platform)
    with recovery.switch_lock(platform, say):
        state = records.state()
        servers = list(server.last_good(platform, state).values())
        # An earlier stop may have been recorded and then cut short.
        if state["stopped"] and not any(platform.is_active(each.unit) for each in servers):
            return {"changed": False, "notes": ["already stopped"]}
        records.save_state({**state, "stopped": Mark(by=request["by"], at=now())})
        warnings = door.drain(platform, servers, say)
        for each in servers:
            say(f"{each.name}: stop")
            each.stop()
        records.note(Event.STOPPED, request["by"], ", ".join(state["last_good"]))
        return {"changed": True, "notes": ["stopped; `sparkfleet start` brings the servers back"], "warnings": warnings}


def _to_last_good(request: JobRequest, records: Records) -> SwitchRequest:
    stored = [StoredRelease(id=release_id) for release_id in records.state()["last_good"].values()]
    return SwitchRequest(by=request["by"], rollout=request["rollout"], data_dir=request["data_dir"], releases=[*stored])


def start(request: JobRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    records = Records(platform)
    with recovery.switch_lock(platform, say):
        records.save_state({**records.state(), "stopped": None}, may_wait=True)
        return Switch(platform, {**_to_last_good(request, records), "event": Event.STARTED}, say).run()


def verify(request: JobRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    with recovery.switch_lock(platform, say):
        for name, each in server.last_good(platform).items():
            if (health := each.health()) != Health.HEALTHY:
                raise HostError(f"{name} is {health}; `sparkfleet start` or site.yml brings it back")
        return Switch(platform, {**_to_last_good(request, Records(platform)), "verify": True}, say).run()


def unhold(request: JobRequest, _: Say, platform: Launcher = LAUNCHER) -> JobResult:
    records = Records(platform)
    with platform.exclusive("switch"):
        state = records.state()
        if not state["hold"]:
            return {"changed": False, "notes": ["was not held"]}
        records.save_state({**state, "hold": None})
        records.note(Event.UNHELD, request["by"], "")
        return {"changed": True, "notes": ["follows the inventory again from the next run"]}


def set_caretaker(request: CaretakerRequest, _: Say, platform: Launcher = LAUNCHER) -> JobResult:
    """Write the caretaker's settings, which it reads at each look."""
    system.make_folder(SETTINGS.parent)
    platform.write(SETTINGS, request["secrets"]["settings"])
    return {"changed": True}


def recover(platform: Launcher = LAUNCHER) -> None:
    """Close a switch that a restart interrupted. Its unit runs this at every boot."""
    with platform.exclusive("switch"):
        recovery.recover(platform, print)
