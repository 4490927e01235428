"""NVIDIA's container toolkit, and a CDI spec that matches the driver."""

from ...module_utils.contract.facts import Driver, Facts
from ...module_utils.contract.services import UNITS
from .. import kit
from .common import DGX_UPDATE, Situation, version
from .record import Role
from .steps import Steps

SECURITY_FLOOR = "1.19.1"  # CVE-2026-24260
# From here on the toolkit refreshes the spec at boot by itself.
REFRESHES_ITSELF = "1.18"
PACKAGES = [
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
]
VENDOR_UNIT = "nvidia-cdi-refresh.service"
OWN_UNIT = "sparkfleet-cdi.service"
UNIT_FILE = f"{UNITS}/{OWN_UNIT}"


def installed(facts: Facts) -> str:
    """Return the toolkit's version, or nothing if it is missing."""
    return facts["packages"].get("nvidia-container-toolkit-base", "").partition("-")[0]


def _installation(host: Situation) -> Steps | None:
    current = installed(host.facts)
    if version(current) >= version(SECURITY_FLOOR):
        return None
    reason = f"the container toolkit is {current or 'missing'}"
    if current and host.os["dgx"] and not host.settings.allow_dgx_packages:
        host.findings.warn(f"{reason}, and {SECURITY_FLOOR} mends a container escape. {DGX_UPDATE}")
        return None
    if not host.may_install(f"{reason}, and {SECURITY_FLOOR} or later is needed"):
        return None
    steps = Steps(packages=PACKAGES, why=reason, restart=[VENDOR_UNIT])
    # DGX OS has the toolkit in repositories of its own.
    if not host.os["dgx"]:
        root = host.settings.toolkit_repository
        url, key = f"{root}/stable/deb/{host.architecture}", host.settings.toolkit_key or f"{root}/gpgkey"
        steps["repository"] = host.repository("container-toolkit", url, "/libnvidia-container/", key, "/")
    return steps


def _refresh(host: Situation, driver: Driver) -> Steps | None:
    """Return the steps that give an installed toolkit a fresh spec, now and at boot."""
    is_stale = not any(driver["cdi"].values()) or not driver["cdi"].get("/var/run/cdi/nvidia.yaml", True)
    if version(installed(host.facts)) < version(REFRESHES_ITSELF):
        return host.running(OWN_UNIT, {UNIT_FILE: kit.render(f"units/{OWN_UNIT}.j2")}, restart=is_stale)
    return Steps(restart=[VENDOR_UNIT]) if is_stale else None


def decide(host: Situation) -> Steps | None:
    driver = host.driver
    if not driver:
        return None
    steps = _installation(host) or _refresh(host, driver)
    for path, is_fresh in driver["cdi"].items():
        if driver["cards"] and not is_fresh and path.startswith("/etc/"):
            host.findings.warn(f"{path} was made for another driver. Remove it: a fresh spec is kept in /var/run/cdi.")
    if not steps and "driver" in host.decided and host.decided["driver"].get("reboot"):
        return Steps(why="a new driver has to be proven in a container")
    return steps


def warn_of_reloads(host: Situation) -> None:
    """Name the containers that lose their GPU when systemd reloads."""
    docker = host.facts["docker"]
    names = [each["name"] for each in docker["containers"] if each["hooked"]]
    if names and docker["cgroup_driver"] == "systemd":
        host.findings.warn(
            f"a systemd reload, such as preparing this host causes, can cut {', '.join(names)} off from the GPU. "
            "Recreate them with --device nvidia.com/gpu=all in place of --gpus."
        )


ROLE = Role(
    name="container_toolkit",
    order=40,
    summary="Sets up Docker and NVIDIA's container toolkit, and proves that a container sees the GPU.",
    decide=decide,
    means="the GPU's CDI spec is missing or stale",
    files=[UNIT_FILE],
    units=[OWN_UNIT],
    # Docker must have CDI turned on before a container can prove anything.
    needs=["agent", "docker"],
    examined=True,
)
