"""Docker Engine, and the settings that sparkfleet needs in its daemon.json."""

from typing import Literal

from ...module_utils.contract.services import merge_settings
from ...module_utils.contract.words import FreeForm
from ..planning.schema import Settings
from .common import Situation, proxy_environment, version
from .record import Role
from .steps import Steps

# The toolkit writes CDI specs that older engines cannot read.
FOR_CDI = "26.1"
FOR_CPU = "20.10"
PACKAGES = ["docker-ce", "docker-ce-cli", "containerd.io", "docker-buildx-plugin", "docker-compose-plugin"]
CONFLICTS = ["docker.io", "docker-cli", "docker-doc", "docker-buildx", "docker-compose", "docker-compose-v2"]
CONFLICTS += ["podman-docker", "containerd", "runc"]
RELOADABLE = {"insecure-registries", "registry-mirrors", "live-restore", "max-concurrent-downloads"}


class DockerSteps(Steps, total=False):
    # What to merge into daemon.json, and how Docker is to take it up.
    daemon: FreeForm
    service: Literal["restarted", "reloaded"]


def daemon_settings(settings: Settings) -> FreeForm:
    """Return what the inventory wants in daemon.json."""
    wanted: FreeForm = {}
    if insecure := [name for name, registry in settings.registries.items() if registry.insecure]:
        wanted["insecure-registries"] = insecure
    if proxies := proxy_environment(settings):
        wanted["proxies"] = {name.replace("_", "-"): value for name, value in proxies.items()}
    return merge_settings(wanted, settings.docker_daemon)


def _why_install(host: Situation) -> str:
    """Say why the host needs Docker's packages, or nothing."""
    docker, packages = host.facts["docker"], host.facts["packages"]
    if not docker["installed"]:
        return "Docker is not installed"
    current = docker["version"] or packages.get("docker-ce") or packages.get("docker.io")
    needed = FOR_CDI if host.wants_gpu else FOR_CPU
    if current and version(current) < version(needed):
        return f"Docker is {current}, and {needed} or later is needed"
    return ""


def _suite(host: Situation) -> str:
    """Return the suite to install from. Docker has none for Debian forky, and its own installer takes trixie's."""
    is_dockers_own = host.settings.docker_repository == Settings.model_fields["docker_repository"].default
    if is_dockers_own and host.os["codename"] == "forky":
        host.findings.warn("Debian forky gets Docker's packages for trixie.")
        return "trixie"
    return host.os["codename"]


def _installation(host: Situation, reason: str) -> DockerSteps:
    url = f"{host.settings.docker_repository}/{host.os['id']}"
    key = host.settings.docker_key or f"{url}/gpg"
    return DockerSteps(
        repository=host.repository("docker", url, "download.docker.com/linux", key, _suite(host), "stable"),
        conflicts=[name for name in CONFLICTS if name in host.facts["packages"]],
        packages=PACKAGES,
        why=reason,
    )


def _require_consent(host: Situation, why: str) -> None:
    """Refuse a restart of Docker under other people's containers, unless the inventory allows it."""
    others = [container["name"] for container in host.facts["docker"]["containers"] if not container["ours"]]
    if others and not host.settings.allow_docker_restart:
        host.findings.error(
            f"{why}, and restarting it would stop the containers {', '.join(others)}. "
            "Stop them first, or set sparkfleet_allow_docker_restart: true."
        )


def _refusal(host: Situation) -> str:
    """Say why this Docker is not to be touched, or nothing."""
    docker = host.facts["docker"]
    if docker["snap"]:
        return (
            "Docker is the snap, which is confined and cannot use the GPU's CDI spec. "
            "Save what you need, run `sudo snap remove docker`, and run this again."
        )
    if docker["silent"] and not host.settings.allow_docker_restart:
        return (
            "Docker is running but does not answer, so nobody knows which containers a restart would stop. "
            "Read `journalctl -u docker`, and run this again; or set sparkfleet_allow_docker_restart: true."
        )
    return ""


def decide(host: Situation) -> DockerSteps | None:
    docker, on_disk = host.facts["docker"], host.facts["daemon_json"]
    if refusal := _refusal(host):
        host.findings.error(refusal)
        return None
    wanted, lacks = daemon_settings(host.settings), set(on_disk["lacks"])
    if host.wants_gpu and not docker["cdi"]:
        wanted = merge_settings(wanted, {"features": {"cdi": True}})
        lacks.add("features")
    if reason := _why_install(host):
        if not host.may_install(reason):
            return None
        steps = _installation(host, reason)
    elif not docker["version"]:
        steps = DockerSteps(why="Docker is stopped")
    elif lacks:
        steps = DockerSteps(why=f"Docker lacks settings ({', '.join(sorted(lacks))})")
    else:
        return None
    if on_disk["error"]:
        host.findings.error(on_disk["error"])
    restarts = bool(reason or lacks - RELOADABLE or not docker["version"])
    if restarts:
        _require_consent(host, steps["why"])
    steps.update(DockerSteps(daemon=wanted, service="restarted" if restarts else "reloaded", disrupts=restarts))
    return steps


ROLE = Role(
    name="docker",
    order=20,
    summary="Installs Docker Engine where it is missing or too old, and merges settings into daemon.json.",
    decide=decide,
    means="Docker is not set up",
    examined=True,
)
