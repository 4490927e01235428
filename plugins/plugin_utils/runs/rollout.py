"""Decides which hosts enter which play, from what the run has learnt so far."""

from collections.abc import Collection

from ...module_utils.contract.state import HostState
from ..findings import Findings
from . import preflight, ranks, waiting, waves
from .documents import Order, Work
from .state import Run
from .terms import BRINGS, Phase
from .turn import healthy, preparing_stops, switching_stops


def _wanting(run: Run, models: set[str]) -> list[str]:
    """Name the hosts of the whole inventory that are to serve one of these models."""
    return [host for host, wanted in run.fleet["wants"].items() if models.intersection(wanted)]


def _affected_replicas(run: Run, busy: set[str]) -> tuple[list[str], list[str]]:
    """Name the replicas of the models that these hosts stop, and of those of which they start a new release."""
    stopped: set[str] = set()
    new: set[str] = set()
    for host in busy:
        stopped |= switching_stops(run, host) | preparing_stops(run, host)
        new |= {model for model, verb in run.work[host]["changes"].items() if verb in BRINGS}
    return _wanting(run, stopped), _wanting(run, new)


def plan_phases(run: Run, publishers: list[str], makers: Collection[str] = ()) -> None:
    """Put each host in the plays that it needs, and find the replicas that have to be locked with it."""
    hosts, work, filling = run.fleet["hosts"], run.work.all(), run.fills.hosts()
    preparing = [host for host in hosts if work[host]["steps"]]
    staging = [host for host in hosts if work[host]["jobs"]]
    switching = [host for host in hosts if work[host]["switch"]]
    busy = {*preparing, *filling, *makers, *staging, *switching}
    of_stopped, of_new = _affected_replicas(run, busy)
    # Replicas are locked too, or two rollouts could each take down one of the last two.
    locked = {*busy, *publishers, *of_stopped} - set(run.losses.hosts())
    phases = {
        Phase.LOCK: [[host for host in hosts if host in locked]],
        Phase.PREPARE: _preparing_batches(run, preparing),
        Phase.FILL: [filling],
        Phase.MAKE: [[host for host in hosts if host in makers]],
        Phase.STAGE: [staging],
        Phase.SWITCH: [switching],
        Phase.PUBLISH: [publishers],
    }
    # Hosts outside --limit may also have quarantined a release that is about to start.
    outside = [host for host in dict.fromkeys([*of_stopped, *of_new]) if host not in hosts]
    run.order.put(Order(phases=phases, outside=outside, canaries=[]))


def _preparing_batches(run: Run, hosts: list[str]) -> list[list[str]]:
    """Put all hosts in one batch, but for those where preparing interrupts a server, which go one by one."""
    alone = [host for host in hosts if preparing_stops(run, host)]
    return [[host for host in hosts if host not in alone], *([host] for host in alone)]


def _member(run: Run, host: str, wanted: list[str], batch_size: str) -> waves.Member:
    own, servers = run.work_of(host), run.servers(host)
    wants = {release["name"] for release in own["releases"]} if own["switch"] else set(wanted)
    kind = ""
    if own["releases"]:
        # Each architecture has an image of its own, and so needs a canary of its own.
        kind = f"{own['releases'][0]['hardware']} {run.facts[host]['os']['machine']}"
    return waves.Member(
        name=host,
        kind=kind,
        switches=own["switch"],
        healthy=healthy(servers),
        stops=switching_stops(run, host),
        wants=wants - ranks.as_worker(own["releases"]),
        partners=ranks.partners(host, own, servers),
        batch_size=batch_size,
    )


def schedule_switch(run: Run) -> waves.Schedule:
    rules = run.fleet["rules"]
    return waves.schedule(
        [_member(run, host, wanted, rules[host]["batch_size"]) for host, wanted in run.fleet["wants"].items()]
    )


def plan_waves(run: Run, findings: Findings) -> None:
    """Order the switch. This comes after the hosts are locked, and those outside --limit have said how they are."""
    fleet, order = run.fleet, run.order.read()
    if not waiting.covers_all_replicas(run):
        for host, own in waiting.hold_back(run, run.work.all()).items():
            run.work[host] = own
    states = {host: sighting["state"] for host, sighting in run.sightings.all().items()}
    for host in fleet["hosts"]:
        check_quarantine(host, run.work[host], states, fleet["rules"][host]["retry"], findings)
    schedule = schedule_switch(run)
    order["phases"][Phase.SWITCH] = schedule.waves
    order["canaries"] = schedule.canaries
    run.order.put(order)


def check_quarantine(host: str, work: Work, states: dict[str, HostState], retry: bool, findings: Findings) -> None:
    """Refuse a host's new releases that failed on it or on a like host, unless it is to retry them."""
    if retry:
        return
    own_first = {host: states[host], **states} if host in states else states
    for release in work["releases"]:
        if work["changes"].get(release["name"]) in BRINGS:
            preflight.check_quarantine(release, own_first, findings.about(host, release["name"]))


def _planned(run: Run, phase: Phase) -> list[list[str]]:
    order = run.order.get()
    return order["phases"].get(phase, []) if order else []


def _batches(run: Run, phase: Phase) -> list[list[str]]:
    if phase == Phase.FAILED:
        return [[host for host in run.failures.hosts() if host in run.fleet["hosts"]]]
    if phase == Phase.UNLOCK:
        return _planned(run, Phase.LOCK) if run.locked.hosts() else []
    if phase == Phase.ANNOUNCE:
        # Routes go ahead of the switch, so that a model can move between hosts without a gap.
        return _batches(run, Phase.PUBLISH) if batches(run, Phase.SWITCH) else []
    if phase == Phase.PUBLISH:
        # Also after a failure: the routes must match what the hosts were left with.
        planned = [] if run.lock_denied.hosts() else _planned(run, phase)
        return [[host for host in batch if host in run.sightings] for batch in planned]
    return [] if run.halted else _planned(run, phase)


def batches(run: Run, phase: Phase) -> list[list[str]]:
    """Return the batches of hosts that enter a play now. None is empty."""
    return [batch for batch in _batches(run, phase) if batch]


def hosts(run: Run, phase: Phase) -> list[str]:
    return [host for batch in batches(run, phase) for host in batch]
