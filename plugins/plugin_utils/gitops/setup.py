"""What the role controller has to do on the controller, and on the hosts that it logs in to."""

import json
import os
import re

from ...module_utils.contract.facts import Facts
from .. import kit
from ..access import network
from ..findings import Findings
from ..planning import access_rules
from ..planning.plans import FleetPlan
from ..planning.schema import GitOps
from ..prepare.common import Situation, proxy_environment, version
from ..prepare.steps import File, Steps
from ..runs import publishers, work
from ..runs.documents import IDLE
from ..runs.state import Run
from . import places, stored, wheel

PGP = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
_SSH_KEY = re.compile(r"(?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/=]{40,}")


class ControllerSteps(Steps, total=False):
    """What the role's tasks get. All but the first four keys are only for the controller itself."""

    # The controller's name, and whether it logs in to this host.
    controller: str
    login: bool
    units: Steps
    leftovers: list[str]
    install: Steps
    wheel: str
    pip_options: list[str]
    vault_password_file: str
    own_files: list[File]


def _signers(gitops: GitOps, findings: Findings) -> list[File]:
    """Sort the signers' keys into the files that Git and gpg read."""
    ssh_lines, pgp_blocks = [], []
    for signer in gitops.signers:
        if PGP in signer:
            pgp_blocks.append(signer)
        elif found := _SSH_KEY.search(signer):
            ssh_lines.append(f"* {found[0]}\n")
        else:
            findings.error(
                "sparkfleet_gitops.signers must hold public keys: a line of an SSH .pub file, or a PGP block."
            )
    return [
        File(path=str(places.SIGNERS), content="".join(ssh_lines)),
        File(path=str(places.PGP_KEYS), content="\n".join(pgp_blocks)),
    ]


def _logins(plan: FleetPlan, run: Run) -> list[File]:
    """Write how to reach each host. Its keys came over our own SSH connection, so no first contact is trusted."""
    files, addresses = [], publishers.network_of(run)
    for name, host in plan.hosts.items():
        if not (access := run.access.get(name)):
            continue  # outside the run: each host has files of its own, so that --limit leaves the others
        address = access_rules.address(host) if host.place.tunnels else addresses.address(name)
        slug, known_as = kit.slug(name), host.place.ssh_address or name
        for kind in ("conf", "known_hosts"):
            text = kit.render(
                f"controller/{kind}.j2",
                home=places.HOME,
                name=slug,
                known_as=known_as,
                address=address,
                keys=access["host_keys"],
            )
            files.append(File(path=str(places.HOME / ".ssh/fleet" / f"{slug}.{kind}"), content=text))
    return files


def _removal(facts: Facts, kept: int) -> Steps:
    """Return the steps that take away all timers but the first `kept`."""
    return Steps(
        stop=[timer for timer in places.TIMERS[kept:] if facts["units"][timer]["exists"]],
        remove=[path for path in places.UNIT_FILES[2 * kept :] if facts["files"][path]],
    )


def _units(here: Situation, gitops: GitOps) -> Steps:
    """Return the steps that run the timer for looks and, if there is a schedule, that for upgrades."""
    upgrades = [False, True] if gitops.upgrade_schedule else [False]
    texts = [
        kit.render(
            f"units/sparkfleet-gitops.{kind}.j2", user=places.USER, venv=places.VENV, gitops=gitops, upgrade=upgrade
        )
        for upgrade in upgrades
        for kind in ("timer", "service")
    ]
    steps = _removal(here.facts, len(upgrades))
    steps["files"] = here.outdated(dict(zip(places.UNIT_FILES, texts, strict=False)))
    timers = places.TIMERS[: len(upgrades)]
    steps["restart"] = [timer for timer in timers if steps["files"] or not all(here.facts["units"][timer].values())]
    return steps


def _packages(here: Situation, gitops: GitOps) -> Steps:
    installed = here.facts["packages"]
    if version(installed.get("python3", "0")) < (3, 11):
        here.findings.error("a controller needs Python 3.11 or later, as in Debian 12, Ubuntu 24.04 and DGX OS.")
    needed = ["git", "openssh-client", "python3-venv"]
    if any(PGP in signer for signer in gitops.signers):
        needed.append("gpg")
    if missing := [name for name in needed if name not in installed]:
        here.may_install(f"a controller needs {', '.join(missing)}")
    return Steps(packages=missing, environment=proxy_environment(here.settings))


def _vault_password_file(here: Situation, gitops: GitOps) -> str:
    if not gitops.vault_password_file:
        return ""
    path = here.folder / os.path.expanduser(gitops.vault_password_file)
    if not path.is_file():
        here.findings.error(f"sparkfleet_gitops.vault_password_file: there is no file {path}. Correct the path.")
    return str(path)


def _settings(here: Situation, gitops: GitOps) -> File:
    settings = stored.ControllerSettings(
        repository=gitops.repository,
        branch=gitops.branch,
        inventory=gitops.inventory,
        interval_seconds=gitops.interval_seconds,
        drift=stored.OnDrift(gitops.drift),
        format=stored.FORMAT,
        signed=bool(gitops.signers),
        environment=proxy_environment(here.settings),
    )
    return File(path=str(places.SETTINGS), content=json.dumps(settings, indent=1) + "\n")


def _on_controller(here: Situation, gitops: GitOps, plan: FleetPlan, run: Run) -> ControllerSteps:
    ssh_config = File(
        path=str(places.HOME / ".ssh/config"), content=kit.render("controller/ssh_config.j2", home=places.HOME)
    )
    return ControllerSteps(
        controller=here.name,
        login=True,
        units=_units(here, gitops),
        leftovers=[],
        install=_packages(here, gitops),
        wheel=str(wheel.build(run.folder)),
        pip_options=gitops.pip_options,
        vault_password_file=_vault_password_file(here, gitops),
        own_files=[_settings(here, gitops), ssh_config, *_signers(gitops, here.findings), *_logins(plan, run)],
    )


def _elsewhere(here: Situation, controller: str, serves: bool) -> ControllerSteps:
    """Give the controller a login on a host that has a job, and take away what a former controller left."""
    has_job = serves or here.services or network.has_job(here.own) or here.settings.hardware
    login, units, leftovers = bool(controller and has_job), _removal(here.facts, 0), []
    if not login:
        leftovers += [f"/etc/sudoers.d/{places.USER}", str(places.HOME)]
    if units["remove"]:
        leftovers += [str(path) for path in (places.VENV, places.VAULT_PASSWORD, places.WEBHOOK, places.KEY)]
    return ControllerSteps(controller=controller, login=login, units=units, leftovers=leftovers)


def _find_controller(plan: FleetPlan, facts: dict[str, Facts], findings: Findings) -> str:
    """Return the name of the host that has sparkfleet_gitops, or nothing, and report what rules it out."""
    controllers = [name for name, host in plan.hosts.items() if host.settings.gitops]
    if not controllers:
        return ""
    if len(controllers) > 1 or controllers[0] not in facts:
        findings.error(
            f"one host, within this run, must have sparkfleet_gitops. It is set for {', '.join(controllers)}."
        )
    for name, host in plan.hosts.items():
        if host.place.is_local and name not in controllers:
            findings.about(name).error(
                f"it has ansible_connection: local, which on the controller would mean {controllers[0]}. Remove that."
            )
    return controllers[0]


def decide(run: Run, plan: FleetPlan, facts: dict[str, Facts], findings: Findings) -> None:
    """Decide each host's steps. With no controller in the inventory, the timers and the login are taken away."""
    controller = _find_controller(plan, facts, findings)
    for name in run.fleet["hosts"]:
        steps = ControllerSteps()
        if name in facts and not findings.failed:
            host = plan.hosts[name]
            here = work.situation(host, facts[name], plan.folder, findings.about(name), network.describe(plan))
            if host.settings.gitops:
                steps = _on_controller(here, host.settings.gitops, plan, run)
            else:
                steps = _elsewhere(here, controller, bool(host.models))
        run.work[name] = {**IDLE, "steps": {"controller": steps}}
