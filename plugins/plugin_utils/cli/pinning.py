"""sparkfleet pin and sparkfleet bundle: fix what the fleet will run, and fetch it, with no host changed."""

import argparse
import sys
import time
from pathlib import Path

from ...module_utils.contract.errors import HostError
from ...module_utils.contract.units import size
from ...module_utils.download import image, model
from ...module_utils.download.sources import Reporter
from ..findings import BadInput, Findings
from ..planning import hardware, lockfile
from ..planning.fleet import FleetPlan, HostPlan
from ..planning.pins import ARCHITECTURES
from ..runs import requests, supply
from ..tables import printable
from . import plan as planning


def _save(plan: FleetPlan, findings: Findings) -> None:
    if findings.items:
        print(printable(findings.text()), file=sys.stderr)
    if findings.failed:
        raise BadInput("nothing was pinned.")
    if plan.lock == lockfile.load(plan.folder):
        return print(f"{plan.folder / lockfile.NAME} has every pin.")
    lockfile.save(plan.folder, plan.lock.text())
    print(f"{plan.folder / lockfile.NAME} has new pins. Commit it with the inventory.")


def pin(options: argparse.Namespace) -> int:
    findings = Findings()
    _save(planning.make(options, findings)[0], findings)
    return 0


def _architectures(host: HostPlan, seen: str | None, chosen: list[str] | None) -> list[str]:
    if chosen or seen:
        return chosen or [str(seen)]
    known = hardware.record(host.hardware)["architecture"]
    return [known] if known and not host.assumed else list(ARCHITECTURES)


def bundle(options: argparse.Namespace) -> int:
    findings = Findings()
    plan, hosts, seen = planning.make(options, findings)
    _save(plan, findings)
    store, done, said_at = Path(options.folder, "blobs"), set(), [0.0]

    def say(text: str) -> None:
        if time.monotonic() - said_at[0] > 5:
            said_at[0] = time.monotonic()
            print(printable(text), file=sys.stderr)

    reporter = Reporter(say)
    try:
        for host in (plan.hosts[name] for name in hosts):
            kinds = _architectures(host, seen.get(host.name, {}).get("architecture"), options.architecture)
            for key, item in supply.items(plan, {host.name: kinds}).items():
                if key not in done:
                    done.add(key)
                    request = requests.download(host, [item] if "digest" in item else [], plan.folder)
                    # The variable names a folder on a host, and not on this machine.
                    request["bundle"] = None
                    if "digest" in item:
                        image.copy(item, store, request, reporter)
                    else:
                        model.copy(item, store, request, reporter)
    except (HostError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 1
    for warning in reporter.warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    total = size(sum(path.stat().st_size for path in store.glob("*")))
    print(f"{options.folder} holds {total}. Copy it to the fleet's cache, and set sparkfleet_bundle to its path.")
    return 0
