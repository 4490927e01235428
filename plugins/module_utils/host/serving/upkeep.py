"""Day-two jobs on one host."""

from __future__ import annotations

from ...contract.caretaking import SETTINGS, CaretakerRequest
from ...contract.errors import HostError
from ...contract.jobs import JobRequest, JobResult, StartRequest, StopRequest, StoredRelease, SwitchRequest
from ...contract.state import WELL, Event, HostState, Mark, is_stopped_on_purpose
from ...contract.status import Phase
from ...contract.units import now
from ...contract.words import Say
from ..base import system
from ..base.platform import Launcher
from ..base.records import Records
from . import door, recovery, server
from .launching import LAUNCHER
from .server import Flag
from .transaction import Switch


def _drain_and_stop(platform: Launcher, mark: Mark, say: Say) -> list[str]:
    """Stop the servers, also across boots, and return any warnings."""
    records = Records(platform)
    records.save_state({**records.state(), "stopped": mark})
    servers = list(server.last_good(platform).values())
    warnings = door.drain(platform, servers, say)
    for each in servers:
        say(f"{each.name}: stop")
        each.stop()
    return warnings


def _put_to_sleep(platform: Launcher, name: str, say: Say) -> JobResult:
    with recovery.switch_lock(platform, say):
        awake = [each for each in server.on_demand(platform) if each.name == name and each.is_awake()]
        warnings = door.make_room(platform, awake, say)
        door.refresh(platform)
    note = f"{name} is stopped, and its next request starts it again" if awake else f"{name} was not running"
    return {"changed": bool(awake), "notes": [note], "warnings": warnings}


def stop(request: StopRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    """Stop the servers. They stay stopped, across boots and runs, until someone starts them."""
    if name := request.get("model"):
        return _put_to_sleep(platform, name, say)
    records, reason = Records(platform), request.get("reason", "")
    with recovery.switch_lock(platform, say):
        state = records.state()
        servers = server.last_good(platform, state).values()
        # An earlier stop may have been recorded and then cut short.
        if is_stopped_on_purpose(state) and not any(platform.is_active(each.unit) for each in servers):
            return {"changed": False, "notes": ["already stopped"]}
        warnings = _drain_and_stop(platform, Mark(by=request["by"], at=now(), reason=reason), say)
        records.note(Event.STOPPED, request["by"], ", ".join(state["last_good"]) + (f": {reason}" if reason else ""))
        return {"changed": True, "notes": ["stopped; `sparkfleet start` brings the servers back"], "warnings": warnings}


def _to_last_good(request: JobRequest, records: Records) -> SwitchRequest:
    stored = [StoredRelease(id=release_id) for release_id in records.state()["last_good"].values()]
    return SwitchRequest(by=request["by"], rollout=request["rollout"], data_dir=request["data_dir"], releases=[*stored])


def start(request: StartRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    records = Records(platform)
    with recovery.switch_lock(platform, say):
        records.save_state({**records.state(), "stopped": None}, may_wait=True)
        door.refresh(platform)
        same = _to_last_good(request, records)
        return Switch(platform, {**same, "event": Event.STARTED, "awake": request.get("model", "")}, say).run()


def pause(request: JobRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    """Stop the servers for a reboot or an update, so that no client reaches them before their next checks."""
    with recovery.switch_lock(platform, say):
        state = Records(platform).state()
        if is_stopped_on_purpose(state) or not state["last_good"]:
            return {"changed": False}
        mark = Mark(by=f"{request['by']}, for maintenance", at=now(), maintenance=True)
        return {"changed": True, "warnings": _drain_and_stop(platform, mark, say)}


def end_pause(records: Records, state: HostState) -> None:
    """Let the servers start again. Until they are back, the caretaker keeps trying."""
    records.save_state({**state, "stopped": None, "unrestored": list(state["last_good"])}, may_wait=True)


def resume(request: JobRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    """Start and verify the servers after a pause."""
    records = Records(platform)
    with recovery.switch_lock(platform, say):
        state = records.state()
        if is_stopped_on_purpose(state):
            return {"changed": False, "warnings": ["it was stopped before and stays so, and no inference was verified"]}
        if not state["stopped"]:
            return {"changed": False}
        end_pause(records, state)
        return Switch(platform, {**_to_last_good(request, records), "event": Event.STARTED}, say).run()


def drain(platform: Launcher = LAUNCHER) -> None:
    """Let open requests end, and take no more. Its unit runs this before Docker or the host stops."""
    serving = [each for each in server.running(platform) if each.phase() == Phase.SERVING]
    for warning in door.drain(platform, serving, lambda _: None, Flag.LEAVING):
        platform.log(warning)


def undrain(platform: Launcher = LAUNCHER) -> None:
    for slug in server.slugs(platform):
        platform.remove(server.scratch_of(slug) / Flag.LEAVING)
    door.refresh(platform)


def verify(request: JobRequest, say: Say, platform: Launcher = LAUNCHER) -> JobResult:
    with recovery.switch_lock(platform, say):
        for name, each in server.last_good(platform).items():
            if (health := each.health()) not in WELL:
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
