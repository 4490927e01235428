"""What the role controller has to do on the controller, and on the hosts that it logs in to."""

import json
import os
import re

from ...module_utils.contract.legacy import Doc
from .. import kit
from ..access import network
from ..access.network import Network
from ..findings import Findings
from ..planning import access_rules
from ..planning.fleet import FleetPlan
from ..planning.schema import GitOps
from ..prepare.common import Situation, proxy_environment, version
from ..runs import work
from ..runs.state import Run
from . import places, wheel

PGP = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
_SSH_KEY = re.compile(r"(?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/=]{40,}")


def _signers(gitops: GitOps, findings: Findings) -> dict[str, str]:
    if any(PGP not in each and not _SSH_KEY.search(each) for each in gitops.signers):
        findings.error("sparkfleet_gitops.signers must hold public keys: a line of an SSH .pub file, or a PGP block.")
    lines = [f"* {found[0]}\n" for each in gitops.signers if PGP not in each and (found := _SSH_KEY.search(each))]
    return {
        str(places.SIGNERS): "".join(lines),
        str(places.PGP_KEYS): "\n".join(each for each in gitops.signers if PGP in each),
    }


def _logins(plan: FleetPlan, network: Network) -> dict[str, str]:
    """Host keys come over our own SSH connection, so the controller never has to trust a first contact."""
    hosts = [
        {"name": kit.slug(name), "known_as": host.place.ssh_address or name, "keys": network.access(name)["host_keys"]}
        | {"address": access_rules.address(host) if host.place.tunnels else network.address(name)}
        for name, host in plan.hosts.items()
        if network.access(name)
    ]
    # A file for each, so that a run with --limit leaves the others.
    return {
        str(places.HOME / ".ssh/fleet" / f"{each['name']}.{kind}"): kit.render(
            f"controller/{kind}.j2", home=places.HOME, **each
        )
        for each in hosts
        for kind in ("conf", "known_hosts")
    }


def _units(here: Situation, gitops: GitOps) -> Doc:
    values = {"user": places.USER, "venv": places.VENV, "gitops": gitops}
    jobs = [{"upgrade": False}, *([{"upgrade": True}] if gitops.upgrade_schedule else [])]
    texts = [
        kit.render(f"units/sparkfleet-gitops.{kind}.j2", **values, **job)
        for job in jobs
        for kind in ("timer", "service")
    ]
    files, timers = here.outdated(dict(zip(places.UNIT_FILES, texts, strict=False))), places.TIMERS[: len(jobs)]
    idle = [each for each in timers if files or not all(here.facts["units"][each].values())]
    return {**_removal(here.facts, len(jobs)), "files": files, "restart": idle}


def _removal(facts: Doc, kept: int) -> Doc:
    stop = [timer for timer in places.TIMERS[kept:] if facts["units"][timer]["exists"]]
    return {"stop": stop, "remove": [path for path in places.UNIT_FILES[2 * kept :] if facts["files"][path]]}


def _controller(here: Situation, gitops: GitOps, plan: FleetPlan, run: Run) -> Doc:
    packages = here.facts["packages"]
    if version(packages.get("python3", "0")) < (3, 11):
        here.findings.error("a controller needs Python 3.11 or later, as in Debian 12, Ubuntu 24.04 and DGX OS.")
    needs = ["git", "openssh-client", "python3-venv", *(["gpg"] if any(PGP in each for each in gitops.signers) else [])]
    missing = [name for name in needs if name not in packages]
    if missing:
        here.may_install(f"a controller needs {', '.join(missing)}")
    password = plan.folder / os.path.expanduser(gitops.vault_password_file) if gitops.vault_password_file else None
    if password and not password.is_file():
        here.findings.error(f"sparkfleet_gitops.vault_password_file: there is no file {password}. Correct the path.")
    settings = gitops.model_dump(include={"repository", "branch", "inventory", "interval_seconds", "drift"})
    settings |= {"format": 1, "signed": bool(gitops.signers), "environment": proxy_environment(here.settings)}
    files = {
        str(places.SETTINGS): json.dumps(settings, indent=1) + "\n",
        str(places.HOME / ".ssh/config"): kit.render("controller/ssh_config.j2", home=places.HOME),
        **_signers(gitops, here.findings),
        **_logins(plan, Network(run)),
    }
    return {
        "install": {"packages": missing, "environment": proxy_environment(here.settings)},
        "wheel": str(wheel.build(run.folder)),
        "pip_options": gitops.pip_options,
        "vault_password_file": str(password or ""),
        "own_files": [{"path": path, "content": content} for path, content in files.items()],
        "units": _units(here, gitops),
    }


def decide(run: Run, plan: FleetPlan, facts: dict[str, Doc], findings: Findings) -> None:
    """With no controller in the inventory, the timers and the login are taken away."""
    controllers = [name for name, host in plan.hosts.items() if host.settings.gitops]
    if len(controllers) > 1 or set(controllers) - set(facts):
        findings.error(
            f"one host, within this run, must have sparkfleet_gitops. It is set for {', '.join(controllers)}."
        )
    for name, host in plan.hosts.items():
        if controllers and host.place.is_local and name not in controllers:
            findings.about(name).error(
                f"it has ansible_connection: local, which on the controller would mean {controllers[0]}. Remove that."
            )
    for name in run.fleet["hosts"]:
        steps: Doc = {}
        if name in facts and not findings.failed:
            host = plan.hosts[name]
            here = work.situation(host, facts[name], plan.folder, findings.about(name), network.describe(plan))
            gitops = host.settings.gitops
            has_job = host.models or here.services or network.has_job(here.own) or host.settings.hardware or gitops
            steps = {"controller": "".join(controllers), "login": bool(controllers and has_job)}
            steps |= _controller(here, gitops, plan, run) if gitops else {"units": _removal(facts[name], 0)}
            steps["leftovers"] = [] if steps["login"] else [f"/etc/sudoers.d/{places.USER}", str(places.HOME)]
            if not gitops and steps["units"]["remove"]:
                steps["leftovers"] += map(str, (places.VENV, places.VAULT_PASSWORD, places.WEBHOOK, places.KEY))
        run.work[name] = {**work.IDLE, "steps": {"controller": steps}}
