"""Ends a run: finds what it has left undone, settles an upgrade, and sums it up for the command."""

from ...module_utils.contract.operations import JOBS
from . import keeper, rollout, upgrade, work
from .outcome import Outcome
from .state import Run
from .terms import BRINGS, Mode, Phase, Verb


def settle(run: Run, dry: bool) -> None:
    """Record the failures that no rescue saw, and write an upgrade's pins."""
    mode = run.fleet["mode"]
    # Ansible drops a host whose task cannot connect, and runs no rescue and no later task for it.
    for host, hook in run.open_hooks.all().items():
        run.failed_hooks[host] = hook
        run.fail(host, f"its hook {hook} did not finish: a task of it lost its connection, or ended the host's play.")
    for host in run.locked.hosts():
        run.warn(host, keeper.LEFT_BEHIND)
    if dry:
        return
    if mode in JOBS:
        for host in rollout.hosts(run, Phase.OPERATE):
            if host not in run.results and not run.halted:
                run.fail(host, f"the job {mode} was not run. Use its own playbook, with no plan_mode and no tags.")
    for host in rollout.hosts(run, Phase.MAINTAIN):
        if host not in run.results and not run.halted:
            run.fail(host, "its turn was skipped. Run the playbook with no tags.")
    if mode == Mode.UPGRADE and run.order.get() and run.fleet["upgrade"]:
        run.lock_news.put(upgrade.settle(run))


def _blocked(run: Run) -> dict[str, str]:
    found = {}
    for host, own in run.work.all().items():
        paused = work.pause(run.facts[host]["state"]) if own["paused"] else None
        if paused and {*BRINGS, Verb.REMOVED} & set(work.changes(own["releases"], run.facts[host]).values()):
            found[host] = f"{host}: {paused.warning}"
    return found


def outcome(run: Run) -> Outcome:
    failures = run.failures.all()
    messages = run.missed.all() | {host: failure["message"] for host, failure in failures.items()}
    return Outcome(
        errors="\n".join(f"error: {host}: {message}" for host, message in messages.items()),
        final=any(failure["final"] for failure in failures.values()),
        switched=run.switched.hosts(),
        off=[host for host in run.fleet["hosts"] if run.is_off(host)],
        waiting=[host for host, own in run.work.all().items() if own["waiting"]],
        blocked=_blocked(run),
        warnings=[f"{host}: {warning}" for host, warnings in run.warnings.all().items() for warning in warnings],
    )
