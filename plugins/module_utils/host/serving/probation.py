"""After the commit: a new release is watched until it has served long enough, and given up if it fails twice."""

from __future__ import annotations

from ...contract.release import group_of, peers_of
from ...contract.state import Event, Failure, HostState, Probation, Suspect, is_proven, probation_of
from ..base.platform import Platform
from ..base.records import Records
from . import events
from .server import Server

FAILURES_ALLOWED = 1


def _way_back(state: HostState, name: str) -> Probation:
    """Return the entry for a release that replaces this model's current one, which has yet to get its id."""
    entry = probation_of(state, name)
    if entry and entry["back_is_proven"] and name in entry["back_to"]:
        return {**entry, "suspect": None}
    return Probation(
        release="",
        back_to={name: state["last_good"][name]},
        back_is_proven=entry is None,
        back_rollout=state["rollout"],
        suspect=None,
    )


def _way_back_of_newcomer(state: HostState, target: dict[str, str]) -> Probation:
    """Return the entry for a model that the host has not served. It can only give way to those that it replaces."""
    replaced = [_way_back(state, name) for name in state["last_good"] if name not in target]
    return Probation(
        release="",
        back_to={name: each for entry in replaced for name, each in entry["back_to"].items()},
        back_is_proven=False,
        back_rollout=state["rollout"],
        suspect=None,
    )


def entries_after(state: HostState, target: dict[str, str], is_watched: bool) -> dict[str, Probation]:
    """Return the entries for a state that is about to get `target` as its last good set."""
    entries = {}
    for name, release_id in target.items():
        if release_id == state["last_good"].get(name):
            if entry := probation_of(state, name):
                entries[name] = entry
        elif is_watched:
            entry = _way_back(state, name) if name in state["last_good"] else _way_back_of_newcomer(state, target)
            if not (entry["back_is_proven"] and entry["back_to"].get(name) == release_id):
                entries[name] = {**entry, "release": release_id}
    return entries


def has_failed(each: Server) -> bool:
    """Say whether a release has failed too often, on this host and on those that share it."""
    if each.ledger()["endangered"]:
        return True
    failures = each.service()["failures"]
    for address in peers_of(each.release).values():
        if peer := each.platform.ask(address):
            failures += peer.get("failures", {}).get(group_of(each.release), 0)
    return failures > FAILURES_ALLOWED


def is_left_by_peer(each: Server, entry: Probation) -> bool:
    """Say whether a host that shares this model has begun to go back, which it cannot do alone."""
    way_back = each.records.find_release(entry["back_to"].get(each.name, ""))
    if not way_back or not group_of(way_back) or not group_of(each.release):
        return False
    peers = map(each.platform.ask, peers_of(each.release).values())
    return any(peer and peer.get("falling_back") and group_of(way_back) in peer["trying"] for peer in peers)


def way_back(state: HostState, name: str, entry: Probation) -> dict[str, str] | None:
    """Return the set that the host is to serve in place of a failed release, or None if it has no better one."""
    others = {other: release_id for other, release_id in state["last_good"].items() if other != name}
    returning = {other: release_id for other, release_id in entry["back_to"].items() if other not in others}
    if not returning or returning.get(name) == entry["release"]:
        return None
    return {**others, **returning}


def prove(platform: Platform, state: HostState, each: Server) -> None:
    """End a release's probation."""
    was_proven = is_proven(state, each.name)
    del state["probation"][each.name]
    Records(platform).save_state(state, may_wait=True)
    if not was_proven:
        events.tell(platform, Event.PROVEN, each.name, f"{each.name} {each.release['id']} has passed its probation")


def clear_suspect(platform: Platform, state: HostState, each: Server, suspect: Suspect) -> None:
    """Lift the quarantine of a release whose forerunner has now failed in the same way."""
    state["quarantine"].pop(suspect["release"], None)
    state["probation"][each.name]["suspect"] = None
    Records(platform).save_state(state, may_wait=True)
    events.tell(
        platform,
        Event.CLEARED,
        each.name,
        f"{each.name} {each.release['id']} fails as {suspect['release']} did ({each.service()['why']}). So the "
        f"machine is at fault and not the release, whose quarantine is lifted. `sparkfleet doctor` examines the host",
    )


def fails_like(each: Server, entry: Probation) -> Suspect | None:
    """Return the release that was given up for this one, if this one has now failed as that did."""
    suspect, last = entry["suspect"], each.service()["failure"]
    if suspect and last == suspect["failure"] and has_failed(each):
        return suspect
    return None


def last_failure(each: Server) -> tuple[Failure, str]:
    service = each.service()
    return service["failure"] or Failure.EXITED, service["why"] or "its rank on another host failed"
