"""Docker Engine, and the settings that sparkfleet needs in its daemon.json."""

from ...module_utils.contract.legacy import Doc
from ...module_utils.host.probing.daemon_json import merge
from ..planning.schema import Settings
from .common import Situation, proxy_environment, version

# The toolkit writes CDI specs that older engines cannot read.
FOR_CDI = (26, 1)
FOR_CPU = (20, 10)
PACKAGES = ["docker-ce", "docker-ce-cli", "containerd.io", "docker-buildx-plugin", "docker-compose-plugin"]
CONFLICTS = ["docker.io", "docker-cli", "docker-doc", "docker-buildx", "docker-compose", "docker-compose-v2"]
CONFLICTS += ["podman-docker", "containerd", "runc"]
RELOADABLE = {"insecure-registries", "registry-mirrors", "live-restore", "max-concurrent-downloads"}


def daemon_settings(settings: Settings) -> Doc:
    wanted: Doc = {}
    if insecure := [name for name, registry in settings.registries.items() if registry.insecure]:
        wanted["insecure-registries"] = insecure
    if proxies := proxy_environment(settings):
        wanted["proxies"] = {name.replace("_", "-"): value for name, value in proxies.items()}
    return merge(wanted, settings.docker_daemon)


def _installation(host: Situation, reason: str) -> Doc:
    if not host.may_install(reason):
        return {}
    url = f"{host.settings.docker_repository}/{host.os['id']}"
    key = host.settings.docker_key or f"{url}/gpg"
    return {
        "repository": host.repository("docker", url, "download.docker.com/linux", key, host.os["codename"], "stable"),
        "conflicts": [name for name in CONFLICTS if name in host.facts["packages"]],
        "packages": PACKAGES,
        "why": reason,
    }


def decide(host: Situation) -> Doc | None:
    docker, packages, on_disk = host.facts["docker"], host.facts["packages"], host.facts["daemon_json"]
    if docker["snap"]:
        host.findings.error(
            "Docker is the snap, which is confined and cannot use the GPU's CDI spec. "
            "Save what you need, run `sudo snap remove docker`, and run this again."
        )
        return None
    current = docker["version"] or packages.get("docker-ce") or packages.get("docker.io") or ""
    needed, steps = FOR_CDI if host.has_gpu else FOR_CPU, {}
    if not docker["installed"]:
        steps = _installation(host, "Docker is not installed")
    elif current and version(current) < needed:
        steps = _installation(host, f"Docker is {current}, and {needed[0]}.{needed[1]} or later is needed")
    wanted, lacks = daemon_settings(host.settings), set(on_disk["lacks"])
    if host.has_gpu and not docker["cdi"]:
        wanted, lacks = merge(wanted, {"features": {"cdi": True}}), lacks | {"features"}
    if not (steps or lacks) and docker["version"]:
        return None
    if not (steps or docker["installed"]):
        return None  # refused, as the findings say
    if on_disk["error"]:
        host.findings.error(on_disk["error"])
    restart = bool(steps or lacks - RELOADABLE or not docker["version"])
    why = steps.get("why") or (f"Docker lacks settings ({', '.join(sorted(lacks))})" if lacks else "Docker is stopped")
    others = [container["name"] for container in docker["containers"] if not container["ours"]]
    if restart and others and not host.settings.allow_docker_restart:
        host.findings.error(
            f"{why}, and restarting it would stop the containers {', '.join(others)}. "
            "Stop them first, or set sparkfleet_allow_docker_restart: true."
        )
    return {
        **steps,
        "why": why,
        "daemon": wanted,
        "service": "restarted" if restart else "reloaded",
        "disrupts": restart,
    }
