"""The preparing roles together: which of them a run uses, and what they have to do."""

import importlib
from collections.abc import Collection, Iterable
from pathlib import Path

from ...module_utils.contract import services
from ...module_utils.contract.facts import Facts
from .. import kit
from ..findings import Findings
from .common import ARCHITECTURES, Situation, proxy_environment
from .record import Role
from .steps import Steps, combine


def _collect() -> dict[str, Role]:
    """Return the record of each role that has a module of its name here, in the order in which they run."""
    modules = {path.stem for path in Path(__file__).parent.glob("*.py")}
    names = [path.parent.parent.name for path in (kit.ROOT / "roles").glob("*/tasks/apply.yml")]
    found: list[Role] = [importlib.import_module(f"{__package__}.{name}").ROLE for name in names if name in modules]
    return {role.name: role for role in sorted(found, key=lambda role: (role.order, role.name))}


ROLES = _collect()
EXAMINED = [name for name, role in ROLES.items() if role.examined]
WITHOUT_ENGINES = [name for name, role in ROLES.items() if role.without_engines]
# The role controller is no preparing role, but goes by the same inspection.
WATCHED_FILES = [*(path for role in ROLES.values() for path in role.files), *services.GITOPS_UNIT_FILES]
WATCHED_UNITS = [*(unit for role in ROLES.values() for unit in role.units), *services.GITOPS_TIMERS]
# The units through which others reach a host.
LISTENERS = [unit for name in ("gateway", "connector", "metrics") for unit in ROLES[name].units]


def with_needs(*names: str) -> list[str]:
    """Return these roles and all that they need, in the order in which they run."""
    wanted = set(names)
    for name in names:
        wanted.update(with_needs(*ROLES[name].needs))
    return [name for name in ROLES if name in wanted]


# The roles that each value of plan_scope decides for.
SCOPES = {
    "all": list(ROLES),
    "stage": with_needs("agent"),
    "serve": with_needs("agent"),
    "publish": with_needs("gateway", "connector"),
    **{name: with_needs(name) for name in ROLES},
}


def tagged(scope: str, run_tags: Collection[str], skip_tags: Collection[str], own_tags: Iterable[str]) -> list[str]:
    """Return the roles that --tags and --skip-tags leave in the run.

    Ansible's own choice would not do: a role's tag brings the roles that it needs, and skipping it leaves them.
    `own_tags` are those of the planning task, among them any that a user has put on an import of site.yml.
    """
    if scope not in ("all", "publish"):
        return list(ROLES)  # a role in someone's playbook, which goes by that playbook's tags
    if "prepare" in skip_tags:
        return []
    for_every_role = {"all", "tagged", "prepare", *own_tags} - {"always", "plan"}
    chosen = list(ROLES)
    if for_every_role.isdisjoint(run_tags):
        chosen = with_needs(*(name for name in ROLES if name in run_tags))
    return [name for name in chosen if name not in skip_tags]


def within(steps: dict[str, Steps], names: Collection[str], findings: Findings) -> dict[str, Steps]:
    """Return the steps of the roles that the tags leave in the run, and warn of the others."""
    if left_out := [name for name in steps if name not in names]:
        findings.warn(f"this run's tags leave work undone for: {', '.join(left_out)}.")
    return {name: each for name, each in steps.items() if name in names}


def _warn_of_machine(host: Situation) -> None:
    for problem in host.facts["unread"]:
        host.findings.warn(problem)
    memory = host.facts["memory"]
    # The mark of 7.0.0-1019-nvidia without its fix. The name alone would also match a mended host.
    if memory.get("CmaFree", 0) > memory.get("CmaTotal", 0):
        host.findings.warn(
            f"the kernel {host.os['kernel']} sets aside about 9 GiB and breaks RDMA. "
            "Install nvidia-spark-grub-kho, which boots it with kho=off, and reboot."
        )


def decide(host: Situation, names: Collection[str]) -> dict[str, Steps]:
    """Return the steps of those of these roles that have work on the host."""
    _warn_of_machine(host)
    if host.os["machine"] not in ARCHITECTURES or not host.os["systemd"]:
        system = f"{host.os['id']} {host.os_release} on {host.os['machine']}"
        host.findings.error(f"{system} is not supported: sparkfleet needs systemd, on x86_64 or aarch64.")
        return {}
    found: dict[str, Steps] = {}
    for name in names:
        steps = ROLES[name].decide(host)
        if steps is not None:
            steps["environment"] = proxy_environment(host.settings)
            found[name] = host.decided[name] = steps
    return found


def explain(name: str, steps: Steps) -> str:
    """Say what is wrong on a host where this role has these steps."""
    return steps.get("why") or ROLES[name].means


def _has_files(facts: Facts, some: Iterable[Role]) -> bool:
    return any(facts["files"][path] for role in some for path in role.files)


def is_installed(facts: Facts) -> bool:
    """Tell whether the host has sparkfleet's program, or one of the plain services that come with it."""
    return _has_files(facts, (role for role in ROLES.values() if not role.removal))


def has_leftovers(facts: Facts) -> bool:
    """Tell whether a host with no job still has files of a job that needs no engine."""
    return _has_files(facts, (ROLES[name] for name in WITHOUT_ENGINES))


def _removal_of(role: Role, facts: Facts) -> Steps:
    if role.removal:
        return role.removal(facts)
    return Steps(
        stop=[unit for unit in role.units if facts["units"][unit]["exists"]],
        remove=[path for path in role.files if facts["files"][path]],
    )


def removal(facts: Facts) -> Steps:
    """Return what uninstalling stops and removes, last role first."""
    return combine(*(_removal_of(role, facts) for role in reversed(ROLES.values())))
