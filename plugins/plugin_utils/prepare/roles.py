"""The preparing roles together."""

from ...module_utils.contract.legacy import Doc
from ..gitops import places as gitops
from . import (
    agent,
    cache,
    connector,
    container_toolkit,
    docker,
    driver,
    gateway,
    gpu_limits,
    link,
    memory_guard,
    metrics,
)
from .common import ARCHITECTURES, Situation, proxy_environment

DECISIONS = {
    "agent": agent.decide,
    "docker": docker.decide,
    "driver": driver.decide,
    "container_toolkit": container_toolkit.decide,
    "memory_guard": memory_guard.decide,
    "gpu_limits": gpu_limits.decide,
    "link": link.decide,
    "cache": cache.decide,
    "gateway": gateway.decide,
    "connector": connector.decide,
    "metrics": metrics.decide,
}
# What it means that a role has work, where its steps give no `why`.
TO_DO = {
    "agent": "sparkfleet's program or units are missing, or of another version",
    "docker": "Docker is not set up",
    "driver": "the driver's settings were changed by hand",
    "container_toolkit": "the GPU's CDI spec is missing or stale",
    "memory_guard": "the memory guard is not as the inventory wants it",
    "gpu_limits": "the GPU's caps are not as the inventory wants them",
    "link": "the link is not as the inventory wants it",
    "metrics": "the exporter or Prometheus is not as the inventory wants it",
    "cache": "the cache's service is not as the inventory wants it",
    "gateway": "the proxy is not set up as the inventory wants it",
    "connector": "the connector or relay is not set up as the inventory wants it",
}
# What uninstalling takes away. The driver's files stay with the driver.
OWN_FILES = [*agent.FILES, *container_toolkit.FILES, *memory_guard.FILES, *gpu_limits.FILES, *cache.FILES]
OWN_UNITS = [agent.RECOVER, container_toolkit.OWN_UNIT, memory_guard.UNIT, gpu_limits.UNIT, cache.UNIT]
OWN_FILES += [*link.FILES, *metrics.FILES]
OWN_UNITS += [link.UNIT, *metrics.OWN_UNITS]
WATCHED_FILES = [*OWN_FILES, *driver.FILES, *gateway.FILES, *connector.FILES, *gitops.UNIT_FILES]
WATCHED_UNITS = [*OWN_UNITS, gateway.UNIT, connector.UNIT, *gitops.TIMERS]


def decide(host: Situation, roles: list[str]) -> dict[str, Doc]:
    if host.os["machine"] not in ARCHITECTURES or not host.os["systemd"]:
        system = f"{host.os['id']} {host.os['version']} on {host.os['machine']}"
        host.findings.error(f"{system} is not supported: sparkfleet needs systemd, on x86_64 or aarch64.")
        return {}
    memory = host.facts["memory"]
    # The mark of 7.0.0-1019-nvidia without its fix. The name alone would also match a mended host.
    if memory.get("CmaFree", 0) > memory.get("CmaTotal", 0):
        host.findings.warn(
            f"the kernel {host.os['kernel']} sets aside about 9 GiB and breaks RDMA. "
            "Install nvidia-spark-grub-kho, which boots it with kho=off, and reboot."
        )
    steps = {role: found for role in roles if (found := DECISIONS[role](host))}
    if "container_toolkit" in roles and steps.get("driver", {}).get("reboot"):
        steps.setdefault("container_toolkit", {})  # a new driver has to be proven in a container
    return {role: {**found, "environment": proxy_environment(host.settings)} for role, found in steps.items()}


def removal(facts: Doc) -> Doc:
    steps = connector.removal(facts, [])
    steps["stop"] += [unit for unit in OWN_UNITS if facts["units"][unit]["exists"]]
    steps["remove"] += [path for path in OWN_FILES if facts["files"][path]]
    for key, more in gateway.removal(facts).items():
        steps[key] += more
    return steps
