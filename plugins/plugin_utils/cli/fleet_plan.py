"""Plans a fleet outside a playbook, for the commands plan, pin and bundle."""

import argparse
import sys
from typing import Literal, NamedTuple

from ..findings import BadInput, Finding, Findings
from ..fit import review
from ..planning import hooks, lockfile, pins
from ..planning.fleet import FleetPlan, open_lock, plan_fleet
from ..runs import planner
from ..runs.status import HostStatus
from ..runs.terms import Verb
from ..tables import printable
from . import inventory, playbooks


class Planned(NamedTuple):
    plan: FleetPlan
    # Those within --limit.
    hosts: list[str]
    # What a run would do on those that answered.
    seen: dict[str, HostStatus]
    # The line that gives their order.
    order: str = ""


def _seen(host: HostStatus | None) -> review.Seen:
    if not host:
        return review.Seen()
    running = [model for model, each in host["models"].items() if each["release"] and each["action"] != Verb.CHANGED]
    return review.Seen(host["gpu_bytes"], running)


def _review(planned: Planned, findings: Findings) -> None:
    """Estimate each model's fit. The playbook has reviewed the hosts that answered, so a finding may be known."""
    found = Findings()
    for name in planned.hosts:
        review.review(planned.plan.hosts[name], planned.plan.lock, found, _seen(planned.seen.get(name)))
    known = set(findings.items)
    findings.items.extend(item for item in found.items if item not in known)


def _find_hooks(planned: Planned, findings: Findings) -> None:
    """Report missing hook files, as the playbook would."""
    for name in planned.hosts:
        if host := planned.plan.hosts.get(name):
            hooks.find(host.settings.hooks, planned.plan.folder, findings.about(name))


def _with_hosts(read: inventory.Inventory, flags: playbooks.Flags, findings: Findings) -> Planned:
    """Plan with what the hosts say. Each that says nothing gets a warning."""
    looked = playbooks.look("preview", flags)
    hosts = looked.get("hosts", {})
    seen = {name: each for name, each in hosts.items() if "hardware" in each}
    detected = {name: each["hardware"] for name, each in seen.items()}
    plan = plan_fleet(read.variables, read.folder, open_lock(read.folder, findings), findings, detected)
    for name, each in hosts.items():
        if name not in seen:
            findings.about(name).warn(f"{each['why']} It is planned from the inventory alone.")
    for told in looked.get("findings", []):
        level: Literal["error", "warning"] = "error" if told["level"] == "error" else "warning"
        if (item := Finding(level, told["host"], told["model"], told["message"])) not in findings.items:
            findings.items.append(item)
    if "hosts" not in looked and not findings.failed:
        why = looked.get("errors") or "Ansible ended early; `sparkfleet status` shows why."
        findings.warn(f"no host was looked at, so this goes by the inventory alone: {why}")
    return Planned(plan, read.within_limit, seen, looked.get("order", ""))


def make(options: argparse.Namespace, findings: Findings, offline: bool = False, locked: bool = False) -> Planned:
    """Plan the inventory that the options name. Unless `offline`, look at its hosts and find the pins that it lacks."""
    read = inventory.read(options, findings)
    first = Findings(list(findings.items))
    plan = plan_fleet(read.variables, read.folder, open_lock(read.folder, first), first)
    if offline or first.failed:
        findings.items[:] = first.items
        planned = Planned(plan, read.within_limit, {})
        _find_hooks(planned, findings)
    else:
        planned = _with_hosts(read, playbooks.Flags.of(options), findings)
    if locked:
        planner.require_pins(planned.plan, planned.hosts, findings)
    if not offline and not findings.failed:
        pins.complete(planned.plan, planned.hosts, findings)
    _review(planned, findings)
    return planned


def pin(options: argparse.Namespace) -> Planned:
    """Plan the inventory, and store any new pins."""
    findings = Findings()
    planned = make(options, findings)
    if findings.items:
        print(printable(findings.text()), file=sys.stderr)
    if findings.failed:
        raise BadInput("nothing was pinned.")
    folder, lock = planned.plan.folder, planned.plan.lock
    if lock == lockfile.load(folder):
        print(f"{folder / lockfile.NAME} has every pin.")
    else:
        lockfile.save(folder, lock.text())
        print(f"{folder / lockfile.NAME} has new pins. Commit it with the inventory.")
    return planned
