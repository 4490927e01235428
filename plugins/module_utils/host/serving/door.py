"""Tells the host's proxy which servers may take requests. Without a proxy, only the flags are kept."""

from __future__ import annotations

from ...contract.access import ADMITTED
from ...contract.dispatch import Demand
from ...contract.release import finish_seconds
from ...contract.state import HostState
from ...contract.status import Phase
from ...contract.words import Say, Word
from ..base.platform import Platform
from ..base.records import Records
from . import light_check, members, server, turns
from .server import Flag, Server

# Longer than a gateway's health checks take to notice each change.
NOTICE_DRAIN_SECONDS, NOTICE_ADMIT_SECONDS = 2, 1
# The health checks in a row that a frozen engine may miss.
_MISSES = 2
_LOOK_SECONDS, _SOUR_SECONDS = 5, 2


class Admission(Word):
    OPEN = "open"
    # It fails the gateways' health checks, and still takes what they have already sent.
    DRAINING = "draining"
    CLOSED = "closed"


def _exists(platform: Platform) -> bool:
    return platform.door_group() is not None


def _admission(each: Server) -> Admission:
    withheld = (each.flag(Flag.WITHHELD), each.flag(Flag.LEAVING), each.flag(Flag.YIELDING))
    if each.phase() != Phase.SERVING or Admission.CLOSED in withheld or each.is_worker:
        return Admission.CLOSED
    if any(withheld) or each.flag(Flag.SILENT) is not None or each.flag(Flag.SOUR) is not None:
        return Admission.DRAINING
    return Admission.OPEN


def _demand(each: Server, state: HostState, others: list[Server]) -> Demand:
    """Say what a request can expect of a model on demand that is not open."""
    if state["attempt"]:
        return Demand.SWITCHING
    if not each.is_wakeable():
        return Demand.FAILED
    if each.is_awake():
        return Demand.LOADING if each.phase() in (Phase.WAITING, Phase.STARTING) else Demand.ASLEEP
    awake = [other.policy["on_demand"] for other in others if other.is_awake()]
    return Demand.ROOM if turns.has_room(each.policy["on_demand"], awake) else Demand.ASLEEP


def _lines(each: Server, state: str) -> list[str]:
    more = f" {each.ledger()['failed_at']:.3f}" if each.is_on_demand else ""
    return [
        f"{name} {state} {each.release['port']} {each.key}{more}\n" for name in (each.name, *each.release["aliases"])
    ]


def refresh(platform: Platform) -> None:
    """Write the list of admitted servers, which the proxy reads at each request."""
    if (group := platform.door_group()) is None:
        return
    with platform.exclusive("door"):
        lines, admitted, state = [], set(), Records(platform).state()
        for each in server.running(platform):
            if (admission := _admission(each)) != Admission.CLOSED:
                lines += _lines(each, admission)
                admitted.add(each.name)
        on_demand = [] if state["stopped"] else server.on_demand(platform, state)
        for each in on_demand:
            if each.name not in admitted and each.flag(Flag.LEAVING) is None:
                lines += _lines(each, _demand(each, state, on_demand))
        text = "".join(lines)
        if text.strip() != platform.read(ADMITTED):
            platform.write(ADMITTED, text, 0o640, group)


def _withhold(platform: Platform, servers: list[Server], admission: Admission, flag: Flag = Flag.WITHHELD) -> None:
    for each in servers:
        each.set_flag(flag, admission)
    refresh(platform)


def close(each: Server) -> None:
    _withhold(each.platform, [each], Admission.CLOSED)


def admit(each: Server) -> None:
    was_withheld = each.is_withheld()
    each.clear_flag(Flag.WITHHELD)
    refresh(each.platform)
    if was_withheld and _exists(each.platform):
        each.platform.sleep(NOTICE_ADMIT_SECONDS)


def set_yielding(platform: Platform, servers: list[Server], chosen: list[Server]) -> bool:
    """Close the door to the chosen ones of these servers alone, and say whether that changed anything.

    It needs no notice: a gateway holds a request that such a door refuses.
    """
    names = {each.name for each in chosen}
    wrong = [each for each in servers if (each.flag(Flag.YIELDING) is not None) != (each.name in names)]
    for each in wrong:
        if each.name in names:
            each.set_flag(Flag.YIELDING, Admission.CLOSED)
        else:
            each.clear_flag(Flag.YIELDING)
    if wrong:
        refresh(platform)
    return bool(wrong)


def put_to_sleep(each: Server) -> None:
    """Stop a model on demand that has no request open, and let the next request start it."""
    each.stop()
    each.clear_flag(Flag.YIELDING)
    each.clear_flag(Flag.WITHHELD)
    refresh(each.platform)


def hand_over(each: Server) -> None:
    """Offer a verified server to clients: running, or if it is on demand, asleep."""
    if each.is_on_demand:
        put_to_sleep(each)
    else:
        admit(each)


def _await_clients(each: Server, began: float, say: Say) -> bool:
    """Wait for the requests that came through the door, and say whether they all ended."""
    platform = each.platform
    while count := platform.open_requests(each.release["port"]):
        if platform.monotonic() - began > finish_seconds(each.release) or each.flag(Flag.SILENT) is not None:
            return False
        say(f"{each.name}: waiting for {count} open requests")
        platform.sleep(0.2)
    return True


def _await_idle(each: Server) -> bool:
    """Wait for the requests that the engine itself counts, and say whether they all ended."""
    deadline = each.platform.monotonic() + each.policy["timeouts"]["drain"]
    while each.is_busy():
        if each.platform.monotonic() >= deadline:
            return False
        each.platform.sleep(0.2)
    return True


def drain(platform: Platform, servers: list[Server], say: Say, flag: Flag = Flag.WITHHELD) -> list[str]:
    """Send new requests elsewhere, and let the open ones end. Returns a warning for each server where some did not."""
    admitted = [each for each in servers if _exists(platform) and _admission(each) != Admission.CLOSED]
    if admitted:
        _withhold(platform, admitted, Admission.DRAINING, flag)
        platform.sleep(NOTICE_DRAIN_SECONDS)
    _withhold(platform, servers, Admission.CLOSED, flag)
    began = platform.monotonic()
    unfinished = {each.name for each in admitted if not _await_clients(each, began, say)}
    for each in servers:
        members.await_drain(platform, each.release, say)
        if not _await_idle(each):
            unfinished.add(each.name)
    return [
        f"{name} was stopped with requests still open. timeouts.finish and timeouts.drain say how long it waits"
        for name in sorted(unfinished)
    ]


def make_room(platform: Platform, servers: list[Server], say: Say) -> list[str]:
    """Drain and stop those of these servers that run on demand. Returns the drain's warnings."""
    awake = [each for each in servers if each.is_on_demand and each.is_awake()]
    if not awake:
        return []
    warnings = drain(platform, awake, say, Flag.YIELDING)
    for each in awake:
        each.stop()
        each.clear_flag(Flag.YIELDING)
    return warnings


def turn_away(each: Server, say: Say) -> None:
    """Drain a server that is about to be ended, and leave the door open for the engine that follows it."""
    for warning in drain(each.platform, [each], say):
        say(warning)
    each.set_flag(Flag.SOUR, "")
    each.clear_flag(Flag.WITHHELD)


def _set(each: Server, flag: Flag, is_set: bool) -> None:
    if is_set == (each.flag(flag) is not None):
        return
    if is_set:
        each.set_flag(flag, "")
    else:
        each.clear_flag(flag)
    refresh(each.platform)


def mind(each: Server) -> None:
    """Keep clients away from an engine that has frozen or fails its requests, until it answers. It never returns."""
    platform, misses, is_sour = each.platform, 0, False
    while True:
        has_failed = platform.await_failed_request(each.release["port"], _SOUR_SECONDS if is_sour else _LOOK_SECONDS)
        if not _exists(platform):
            continue
        if has_failed or is_sour:
            is_sour = bool(light_check.flaw(each))
            _set(each, Flag.SOUR, is_sour)
        misses = 0 if each.endpoint(10).answers() else misses + 1
        _set(each, Flag.SILENT, misses >= _MISSES)
