"""The two times that a run plans: before it contacts any host, and after it has inspected them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.release import is_on_demand
from ...module_utils.contract.state import Owner
from ...module_utils.contract.words import FreeForm
from ..access import clients, network
from ..findings import Findings, nearest
from ..planning import hardware, hooks, lockfile, made, pins
from ..planning.fleet import FleetPlan, open_lock, plan_fleet
from ..prepare import agent, roles
from . import (
    canary,
    maintenance,
    making,
    outages,
    owner,
    preflight,
    publishers,
    ranks,
    rollback,
    rollout,
    supply,
    waiting,
    work,
)
from .documents import IDLE, Fleet, HostRules, Order, Work
from .state import Run
from .terms import DEPLOYING, MAINTAINING, MEASURING, SWITCHING, Mode, Phase, Pin, Scope, known

# Each host's variables.
Variables = dict[str, FreeForm]
# The scopes that need images or weights.
PINNING = (Scope.ALL, Scope.STAGE, Scope.SERVE, Scope.CACHE)


class Tags(NamedTuple):
    """The run's --tags and --skip-tags, and the tags that the user has put on an import of the playbook."""

    run: list[str]
    skip: list[str]
    own: list[str]


def read_arguments(args: FreeForm, hosts: list[str], folder: Path, who: Owner, tags: Tags) -> Fleet:
    """Begin a run's document from the arguments of the role plan, and refuse a word that is not known."""
    mode = Mode(known(args["mode"], Mode, "plan_mode"))
    scope = known(args["scope"], roles.SCOPES, "plan_scope")
    kinds = args["upgrade"] if isinstance(args["upgrade"], list) else [args["upgrade"]]
    upgrade = [Pin(known(kind, Pin, "plan_upgrade")) for kind in kinds] if mode == Mode.UPGRADE else []
    return Fleet(
        mode=mode,
        scope=scope,
        roles=roles.tagged(scope, tags.run, tags.skip, tags.own),
        upgrade=upgrade,
        locked=args["locked"],
        options=args["options"],
        owner=who,
        folder=str(folder),
        hosts=hosts,
        wants={},
        rules={},
    )


def check(run: Run, fleet: Fleet, variables: Variables, findings: Findings, check_hook: Callable[[Path], None]) -> None:
    """Plan from the inventory alone, and keep what later tasks need of it. `check_hook` reads one hook's tasks."""
    folder = Path(fleet["folder"])
    plan = plan_fleet(variables, folder, open_lock(folder, findings), findings)
    errors = [item for item in findings.items if item.level == "error"]
    if not errors:
        run.in_use.put(supply.pins_in_use(plan))
    # A rollback takes no model from the inventory, so a broken entry does not keep it from publishing routes.
    if not errors or (fleet["mode"] == Mode.ROLLBACK and all(item.model for item in errors)):
        run.network.put(network.describe(plan))
    for name, host in plan.hosts.items():
        settings = host.settings
        fleet["wants"][name] = list(settings.models)
        fleet["rules"][name] = HostRules(
            may_be_off=settings.may_be_off,
            batch_size=settings.batch_size,
            retry=settings.retry,
            lock_minutes=settings.lock_minutes,
            canary_hours=settings.canary_hours,
        )
    for name in fleet["hosts"]:
        run.inspections[name] = work.inspection_request(plan.hosts[name], activity=fleet["mode"] == Mode.STATUS)
    _find_hooks(run, fleet, plan, findings, check_hook)
    if fleet["mode"] in MEASURING:
        from . import measurements

        wants = {name: fleet["wants"][name] for name in fleet["hosts"]}
        fleet["options"] = measurements.check(fleet["mode"], fleet["options"], wants)
    run.asked.put(fleet)


def _find_hooks(
    run: Run, fleet: Fleet, plan: FleetPlan, findings: Findings, check_hook: Callable[[Path], None]
) -> None:
    """Keep each host's hooks. A rollback has to work while the inventory is broken, so it goes on without a bad one."""
    for name in fleet["hosts"]:
        problems = Findings().about(name)
        if found := hooks.find(plan.hosts[name].settings.hooks, plan.folder, problems, check_hook):
            run.hooks[name] = found
        findings.items.extend(problems.items)
        if fleet["mode"] == Mode.ROLLBACK:
            for problem in problems.items:
                run.warn(name, f"a hook was left out. {problem.message}")


def has_job(run: Run, name: str) -> bool:
    """Say whether the inventory gives a host anything to do: it may hold other machines too."""
    everyone = run.network.get() or {}
    return bool(run.fleet["wants"][name]) or network.has_job(everyone.get(name))


def _excuse(run: Run, name: str) -> str:
    """Say what it means that the run goes on without a lost host, or nothing if the run needs that host."""
    scope, described = run.fleet["scope"], (run.network.get() or {}).get(name)
    if scope == Scope.ALL and not has_job(run, name):
        return "It has no models, so it is skipped."
    if described and (described["entrance"] or described["tunnels"]):
        return ""
    # A machine that is switched off must not keep a key from being revoked.
    if scope == Scope.PUBLISH:
        return "Its routes stay as they are."
    if scope != Scope.ALL or run.fleet["wants"][name]:
        return ""
    if described and described["cache_port"]:
        return "Hosts fetch from upstream, without the cache."
    return "It has no models, so it is skipped. Its targets stay as they are."


def inspected(run: Run, findings: Findings, strict: bool) -> dict[str, Facts]:
    """Return the facts of the hosts that answered, and report the others. If `strict`, a needed one stops the run."""
    found = {}
    for name in run.fleet["hosts"]:
        if facts := run.facts.get(name):
            found[name] = facts
            continue
        why, about = run.losses[name]["why"], findings.about(name)
        if run.is_off(name):
            about.warn("it is switched off, as sparkfleet_may_be_off allows. A later run catches it up.")
        elif excuse := _excuse(run, name):
            about.warn(f"{why} {excuse}")
        elif strict and run.fleet["scope"] != Scope.PUBLISH:
            about.error(f"{why} To go on without it, add --limit '!{name}'.")
        else:
            run.missed[name] = why
    return found


def replan(run: Run, variables: Variables, facts: dict[str, Facts], findings: Findings) -> FleetPlan:
    """Plan again, with the hardware that the hosts turned out to have."""
    folder = Path(run.fleet["folder"])
    lock = open_lock(folder, findings)
    if Pin.RECIPES in run.fleet["upgrade"]:
        lock.recipes, lock.engines = {}, {}
    detected = {name: hardware.detect(each["pci"])[0] for name, each in facts.items()}
    plan = plan_fleet(variables, folder, lock, findings, detected)
    for name in facts:
        preflight.check_hardware(plan.hosts[name].settings.hardware, facts[name], findings.about(name))
    return plan


def require_pins(plan: FleetPlan, hosts: list[str], findings: Findings) -> None:
    """Refuse a plan for which the lock file lacks a pin."""
    stored = open_lock(plan.folder, Findings())
    missing = [key for name in hosts for key in work.unpinned(plan.hosts[name], stored)]
    missing += [f"the recipe {name}" for name in plan.lock.recipes if name not in stored.recipes]
    missing += [f"the defaults of {name}" for name in plan.lock.engines if name not in stored.engines]
    if missing:
        names = ", ".join(dict.fromkeys(missing))
        findings.error(
            f"{lockfile.NAME} has no pin for {names}. Run `sparkfleet pin`, and commit the lock.", final=True
        )


def _unpaused(facts: dict[str, Facts]) -> list[str]:
    return [name for name, each in facts.items() if not work.pause(each["state"])]


def _pin(fleet: Fleet, plan: FleetPlan, facts: dict[str, Facts], findings: Findings) -> None:
    """Add the pins that the plan lacks, and move those that an upgrade names."""
    if fleet["locked"]:
        require_pins(plan, list(facts), findings)
    if not findings.failed and fleet["scope"] in PINNING:
        # A pin moves only if some host will try it.
        pins.complete(plan, _unpaused(facts), findings, fleet["upgrade"])
        pins.complete(plan, facts, findings)


def _expect_images(fleet: Fleet, plan: FleetPlan, facts: dict[str, Facts], findings: Findings) -> None:
    """Plan for the images that hosts have to make."""
    unmade = dict.fromkeys(key for name in facts for key in work.unmade(plan.hosts[name], facts[name], plan.lock))
    if unmade and fleet["locked"]:
        findings.error(
            f"{lockfile.NAME} has no pin for {', '.join(unmade)}, which a host has to make. "
            "Run `sparkfleet deploy --tags stage`, which stops nothing, and commit the lock.",
            final=True,
        )
    if not findings.failed and fleet["scope"] in work.SERVING:
        making.expect(plan, _unpaused(facts), facts, findings, renews=Pin.IMAGES in fleet["upgrade"])
        making.expect(plan, facts, facts, Findings())


def _assign_images(run: Run, plan: FleetPlan, found: dict[str, Work], findings: Findings) -> set[str]:
    """Say who makes and who shares which image next, and return all the hosts that may have to."""
    facts = run.facts.all()
    fresh = {image["digest"]: host for host, own in run.made.all().items() for image in own.values()}
    holders, jobs = making.holders(found, facts, fresh, findings), making.jobs(plan, found)
    for host in run.makings.hosts():
        run.makings.discard(host)
    for host, own in jobs.items():
        run.makings[host] = own
    if jobs:
        run.draft_lock.put(plan.lock.model_dump(mode="json"))
    run.holders.put(holders)
    return making.makers_and_holders(plan, found, holders.values())


def adopt_images(run: Run, variables: Variables, findings: Findings) -> None:
    """Pin the images that hosts have just made, and plan again with them in the place of their stand-ins."""
    facts, lock = run.facts.all(), lockfile.Lock.model_validate(run.draft_lock.read())
    true_images = {stand_in: image for own in run.made.all().values() for stand_in, image in own.items()}
    for each in lock.images.values():
        each.update(
            {kind: made.pin_of(true_images[pin.digest]) for kind, pin in each.items() if pin.digest in true_images}
        )
    detected = {name: hardware.detect(each["pci"])[0] for name, each in facts.items()}
    plan = plan_fleet(variables, Path(run.fleet["folder"]), lock, Findings(), detected)
    made.follow_bases(plan, lockfile.load(plan.folder))
    found: dict[str, Work] = {}
    for name in facts:
        again = work.deploy(plan.hosts[name], facts[name], plan, run.fleet["scope"], Findings())
        found[name] = {**again, "steps": run.work[name]["steps"]}
    found |= waiting.hold_back(run, found)
    for name, own in found.items():
        run.work[name] = own
    _assign_images(run, plan, found, findings)
    _keep_pins(run, plan, variables, facts)
    if run.locked.hosts():
        rollout.plan_waves(run, findings)


def _keep_pins(run: Run, plan: FleetPlan, variables: Variables, facts: dict[str, Facts]) -> None:
    """Write new pins to the lock file now, or keep an upgrade's until its canaries have passed."""
    stored = lockfile.load(plan.folder)
    plan = replace(plan, lock=made.without_stand_ins(plan.lock, stored))
    if run.fleet["scope"] not in PINNING or plan.lock == stored:
        return
    if run.fleet["upgrade"]:
        from . import upgrade

        run.upgrade.put(upgrade.propose(plan, variables, _unpaused(facts)))
    else:
        lockfile.save(plan.folder, plan.lock.text())
        run.lock_news.put(f"{plan.folder / lockfile.NAME} has new pins. Commit it with the inventory.")


def _defer_upgrade(run: Run, variables: Variables, facts: dict[str, Facts]) -> None:
    """Make an upgrade a plain deployment while hosts have yet to take the last one."""
    fleet, unheard = run.fleet, Findings()
    if not (fleet["upgrade"] and any(rules["canary_hours"] for rules in fleet["rules"].values())):
        return
    run.fleet = {**fleet, "upgrade": []}
    plan = replan(run, variables, facts, unheard)
    pinned = [name for name in facts if not (unheard.failed or work.unpinned(plan.hosts[name], plan.lock))]
    pinned = [name for name in pinned if not work.unmade(plan.hosts[name], facts[name], plan.lock)]
    found = {name: work.deploy(plan.hosts[name], facts[name], plan, Scope.ALL, unheard) for name in pinned}
    if behind := canary.is_under_way(waiting.candidates(run, found)):
        run.lock_news.put(f"No pin was moved, so that {behind} can first take the release that the canary serves.")
        run.asked.put(run.fleet)
    else:
        run.fleet = fleet


class Deployment(NamedTuple):
    work: dict[str, Work]
    # The hosts whose publications are out of date, and those that make or share an image.
    stale: list[str]
    makers: set[str]


def _deployment(run: Run, variables: Variables, facts: dict[str, Facts], findings: Findings, dry: bool) -> Deployment:
    _defer_upgrade(run, variables, facts)
    fleet, scope = run.fleet, run.fleet["scope"]
    plan = replan(run, variables, facts, findings)
    _pin(fleet, plan, facts, findings)
    _expect_images(fleet, plan, facts, findings)
    if findings.failed:
        return Deployment({}, [], set())
    found: dict[str, Work] = {}
    for name in facts:
        own = work.deploy(plan.hosts[name], facts[name], plan, scope, findings.about(name))
        found[name] = {**own, "steps": roles.within(own["steps"], fleet["roles"], findings.about(name))}
    # Otherwise that is decided once the hosts outside --limit have been asked.
    if waiting.covers_all_replicas(run):
        found |= waiting.hold_back(run, found)
    makers = _assign_images(run, plan, found, findings)
    for name in makers:
        # A host that only has an image needs the program for this run's jobs too.
        here = work.situation(plan.hosts[name], facts[name], plan.folder, Findings(), network.describe(plan))
        found[name] = {**found[name], "steps": roles.decide(here, ["agent"]) | found[name]["steps"]}
    run.network.put(network.describe(plan))
    if scope in work.SERVING:
        outages.warn_of_vanishing_names(plan, facts, findings)
    if scope in (Scope.ALL, Scope.CACHE):
        run.pinned.put(supply.with_running(supply.pinned(run, plan.lock, lockfile.load(plan.folder)), facts))
        for name, items in supply.to_fill(plan, facts, found).items():
            run.fills[name] = items
    stale = publishers.outdated(plan, list(facts), run)
    if scope in publishers.SCOPES:
        run.clients.put(clients.overview(plan, list(facts)))
    states = {name: each["state"] for name, each in facts.items()}
    for name in facts:
        rollout.check_quarantine(name, found[name], states, fleet["rules"][name]["retry"], findings)
    if not findings.failed and not dry:
        _keep_pins(run, plan, variables, facts)
    return Deployment(found, stale, makers)


def _with_model_on_demand(model: str, facts: dict[str, Facts], findings: Findings) -> list[str]:
    """Name the hosts on which --model can be started or stopped by itself."""
    having = {name: each["servers"][model] for name, each in facts.items() if model in each["servers"]}
    chosen = [name for name, server in having.items() if is_on_demand(server["release"])]
    if not having:
        others = nearest(model, {name for each in facts.values() for name in each["servers"]})
        findings.error(f"--model has {model}, which is no model of these hosts. {others}")
    elif not chosen:
        findings.error(
            f"{model} is always on, and starts and stops with its host. Leave out --model, or give it on_demand: true."
        )
    return chosen


def _operated(fleet: Fleet, facts: dict[str, Facts], findings: Findings) -> list[str]:
    """Name the hosts on which to run the mode's job: those that have sparkfleet."""
    if fleet["mode"] in MEASURING:
        if fleet["options"].get("url"):
            return []
        for name, each in facts.items():
            if each["servers"] and agent.is_outdated(each):
                findings.about(name).error("its sparkfleet-host is of another version. Run site.yml first.")
    if fleet["mode"] in (Mode.START, Mode.STOP) and (model := fleet["options"].get("model")):
        return _with_model_on_demand(str(model), facts, findings)
    return [name for name, each in facts.items() if roles.is_installed(each)]


def decide(run: Run, variables: Variables, findings: Findings, dry: bool) -> None:
    """Decide each host's work, and which plays it enters."""
    fleet, mode = run.fleet, run.fleet["mode"]
    facts = inspected(run, findings, strict=mode in (*SWITCHING, *MAINTAINING))
    stale: list[str] = []
    operated: list[str] = []
    makers: set[str] = set()
    if mode in DEPLOYING:
        found, stale, makers = _deployment(run, variables, facts, findings, dry)
    elif mode == Mode.ROLLBACK:
        found = rollback.choose(facts, str(fleet["options"].get("to", "")), findings)
    elif mode in MAINTAINING:
        found = {}
        run.order.put(maintenance.choose(run, replan(run, variables, facts, Findings()), facts, findings))
    else:
        found = {name: {**IDLE, "removal": roles.removal(each)} for name, each in facts.items()}
        operated = _operated(fleet, facts, findings)
    ranks.require_partners(found, findings)
    if findings.failed:
        return
    for name in fleet["hosts"]:
        run.work[name] = found.get(name, IDLE)
    if mode == Mode.ROLLBACK:
        rollout.plan_phases(run, rollback.route(run, findings))
    elif mode in DEPLOYING:
        rollout.plan_phases(run, publishers.choose(run, stale, findings), makers)
    elif mode not in MAINTAINING:
        run.order.put(Order(phases={Phase.LOCK: [operated], Phase.OPERATE: [operated]}, outside=[], canaries=[]))
    if rollout.hosts(run, Phase.LOCK):
        run.commit.put(owner.commit(Path(fleet["folder"])))


def look(run: Run, variables: Variables, findings: Findings) -> FleetPlan:
    """Plan for a run that only looks. A preview also resolves the pins that the lock file lacks."""
    facts = run.facts.all()
    plan = replan(run, variables, facts, findings)
    if run.fleet["mode"] == Mode.PREVIEW and not findings.failed:
        pins.complete(plan, facts, findings)
        making.expect(plan, facts, facts, findings)
        outages.warn_of_vanishing_names(plan, facts, findings)
    run.network.put(network.describe(plan))
    return plan
