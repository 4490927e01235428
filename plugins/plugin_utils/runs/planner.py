"""The two times that a run plans: before it contacts any host, and after it has inspected them."""

from pathlib import Path
from typing import Any

from ...module_utils.contract.legacy import Doc
from ..access import clients, network, publishing
from ..findings import Findings
from ..planning import hardware, lockfile, pins
from ..planning.fleet import FleetPlan, open_lock, plan_fleet
from ..prepare import agent, roles
from . import owner, preflight, ranks, rollout, supply, work
from .state import MEASURING, Run

Variables = dict[str, dict[str, Any]]
# Modes that go by the inventory's models. The others must work while the inventory is broken.
DEPLOYING = ("deploy", "upgrade")
PINNING = ("all", "stage", "serve", "cache")
# Modes that only look, and go by the whole inventory. A preview also resolves the pins that the lock lacks.
LOOKING = ("status", "preview")
UPGRADABLE = ("images", "models", "recipes")


def check(run: Run, variables: Variables, hosts: list[str], folder: Path, findings: Findings) -> None:
    plan = plan_fleet(variables, folder, open_lock(folder, findings), findings)
    for name in hosts:
        run.put(
            "request", name, {**work.inspection_request(plan.hosts[name]), "activity": run.fleet["mode"] == "status"}
        )
    if not findings.failed:
        run.put("network", "fleet", network.describe(plan))
    settings = plan.hosts[hosts[0]].settings if hosts else None
    run.update(
        hosts=hosts,
        folder=str(folder),
        may_be_off=[name for name, host in plan.hosts.items() if host.settings.may_be_off],
        wants={name: list(host.settings.models) for name, host in plan.hosts.items()},
        **(settings.model_dump(include={"batch_size", "retry", "lock_minutes"}) if settings else {}),
    )


def inspected(run: Run, findings: Findings, strict: bool) -> dict[str, Doc]:
    """A host that is lost stops a deployment, unless it has no job: the inventory may hold other machines."""
    found, scope, described = {}, run.fleet["scope"], run.get("network", "fleet")
    for name in run.fleet["hosts"]:
        facts = run.get("facts", name)
        takes_clients = any(described.get(name, {}).get(key) for key in ("entrance", "tunnels"))
        is_cache, is_monitor = (described.get(name, {}).get(key) for key in ("cache_port", "monitor"))
        if "lost" not in facts:
            found[name] = facts
        elif facts["unreachable"] and name in run.fleet["may_be_off"]:
            findings.about(name).warn("it is switched off, as sparkfleet_may_be_off allows. A later run catches it up.")
            run.put("survey", name, {"lost": facts["lost"], "off": True})
        elif scope == "all" and is_cache and not (run.fleet["wants"][name] or takes_clients):
            findings.about(name).warn(f"{facts['lost']} Hosts fetch from upstream, without the cache.")
        elif scope == "all" and not (run.fleet["wants"][name] or takes_clients):
            more = " Its targets stay as they are." if is_monitor else ""
            findings.about(name).warn(f"{facts['lost']} It has no models, so it is skipped.{more}")
        # A machine that is switched off must not keep a key from being revoked.
        elif scope == "publish" and not takes_clients:
            findings.about(name).warn(f"{facts['lost']} Its routes stay as they are.")
        elif strict and scope != "publish":
            findings.about(name).error(f"{facts['lost']} To go on without it, add --limit '!{name}'.")
        else:
            run.put("lost", name, {"message": facts["lost"]})
    return found


def replan(run: Run, variables: Variables, facts: dict[str, Doc], findings: Findings, renew: list[str]) -> FleetPlan:
    """With the hardware that the hosts turned out to have."""
    folder = Path(run.fleet["folder"])
    lock = open_lock(folder, findings)
    if "recipes" in renew:
        lock.recipes, lock.engines = {}, {}
    detected = {name: hardware.detect(each["pci"])[0] for name, each in facts.items()}
    plan = plan_fleet(variables, folder, lock, findings, detected)
    for name in facts:
        preflight.check_hardware(plan.hosts[name].settings.hardware, facts[name], findings.about(name))
    return plan


def require_pins(plan: FleetPlan, hosts: list[str], findings: Findings) -> None:
    stored = open_lock(plan.folder, Findings())
    missing = [key for name in hosts for key in work.unpinned(plan.hosts[name], stored)]
    missing += [f"the recipe {name}" for name in plan.lock.recipes if name not in stored.recipes]
    missing += [f"the defaults of {name}" for name in plan.lock.engines if name not in stored.engines]
    if missing:
        names = ", ".join(dict.fromkeys(missing))
        findings.error(
            f"{lockfile.NAME} has no pin for {names}. Run `sparkfleet pin`, and commit the lock.", final=True
        )


def _deployment(run: Run, variables: Variables, facts: dict[str, Doc], findings: Findings, dry: bool) -> dict[str, Doc]:
    fleet = run.fleet
    folder, scope, renew = Path(fleet["folder"]), fleet["scope"], fleet["upgrade"]
    plan = replan(run, variables, facts, findings, renew)
    if fleet["locked"]:
        require_pins(plan, list(facts), findings)
    if not findings.failed and scope in PINNING:
        # A pin moves only if some host will try it.
        pins.complete(plan, [name for name in facts if not work.paused(facts[name])], findings, renew)
        pins.complete(plan, facts, findings)
    if findings.failed:
        return {}
    found = {name: work.deploy(plan.hosts[name], facts[name], plan, scope, findings.about(name)) for name in facts}
    for name, own in found.items():
        found[name] = {**own, "steps": roles.within(own["steps"], fleet["tagged_roles"], findings.about(name))}
    run.put("network", "fleet", network.describe(plan))
    if scope in ("all", "cache"):
        run.update(fill=supply.to_fill(plan, facts, found))
    run.update(stale=publishing.outdated(plan, list(facts), run))
    if scope in publishing.SCOPES:
        run.update(clients=clients.text(plan, list(facts)))
    states = {name: each["state"] for name, each in facts.items()}
    for name in facts:
        rollout.check_quarantine(name, found[name], states, fleet["retry"], findings)
    if not findings.failed and not dry and scope in PINNING and plan.lock != lockfile.load(folder):
        if renew:
            run.update(upgraded_lock=plan.lock.text())
        else:
            lockfile.save(folder, plan.lock.text())
            run.update(lock_news=f"{folder / lockfile.NAME} has new pins. Commit it with the inventory.")
    return found


def decide(run: Run, variables: Variables, findings: Findings, dry: bool) -> None:
    mode = run.fleet["mode"]
    facts = inspected(run, findings, strict=mode in (*DEPLOYING, "rollback"))
    if mode in DEPLOYING:
        found = _deployment(run, variables, facts, findings, dry)
    elif mode == "rollback":
        found = work.roll_back(facts, findings)
    else:
        found = {name: {**work.IDLE, "removal": roles.removal(each)} for name, each in facts.items()}
    ranks.require_partners(found, findings)
    on_hosts = mode in MEASURING and not run.fleet["options"].get("url")
    for name, each in facts.items() if on_hosts else []:
        if each["servers"] and agent.is_outdated(each):
            findings.about(name).error("its sparkfleet-host is of another version. Run site.yml first.")
    if findings.failed:
        return
    for name in run.fleet["hosts"]:
        run.put("work", name, found.get(name, work.IDLE))
    if mode in (*DEPLOYING, "rollback"):
        rollout.plan_phases(run, publishing.choose(run, run.fleet.get("stale", []), findings))
    else:
        installed = [name for name, each in facts.items() if roles.is_installed(each)]
        installed = installed if on_hosts or mode not in MEASURING else []
        run.update(phases={"lock": [installed], "operate": [installed]}, outside=[], canaries=[])
    if run.fleet["phases"]["lock"][0]:
        run.update(commit=owner.commit(Path(run.fleet["folder"])))


def settle_upgrade(run: Run) -> None:
    """Keep an upgraded lock only if its canaries passed. Where nothing was serving, every host is one."""
    fleet = run.fleet
    if fleet["mode"] != "upgrade" or "phases" not in fleet:
        return
    if not fleet.get("upgraded_lock"):
        return run.update(lock_news="Everything is already pinned to the newest version.")
    judges = fleet["canaries"] or [host for wave in fleet["phases"]["switch"] for host in wave]
    if all(run.get("switched", host) for host in judges):
        lockfile.save(Path(fleet["folder"]), fleet["upgraded_lock"])
        return run.update(lock_news=f"The canaries passed, and {lockfile.NAME} has the new pins. Commit it.")
    return run.update(
        lock_news=f"The upgrade was not kept: {lockfile.NAME} is unchanged, and site.yml brings every host back to it."
    )


def look(run: Run, variables: Variables, findings: Findings) -> Doc:
    from . import status

    facts = {name: each for name, each in run.all("facts").items() if "lost" not in each}
    plan = replan(run, variables, facts, findings, [])
    if run.fleet["mode"] == "preview" and not findings.failed:
        pins.complete(plan, facts, findings)
    run.put("network", "fleet", network.describe(plan))
    return status.examine(run, plan, findings)
