"""NVIDIA's container toolkit, and a CDI spec that matches the driver."""

from ...module_utils.contract.legacy import Doc
from .. import kit
from .common import DGX_UPDATE, UNITS, Situation, version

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
FILES = [f"{UNITS}/{OWN_UNIT}"]


def installed(facts: Doc) -> str:
    return facts["packages"].get("nvidia-container-toolkit-base", "").partition("-")[0]


def _installation(host: Situation) -> Doc:
    current = installed(host.facts)
    if version(current) >= version(SECURITY_FLOOR):
        return {}
    reason = f"the container toolkit is {current or 'missing'}"
    if current and host.os["dgx"] and not host.settings.allow_dgx_packages:
        host.findings.warn(f"{reason}, and {SECURITY_FLOOR} mends a container escape. {DGX_UPDATE}")
        return {}
    if not host.may_install(f"{reason}, and {SECURITY_FLOOR} or later is needed"):
        return {}
    root = host.settings.toolkit_repository
    url, key = f"{root}/stable/deb/{host.architecture}", host.settings.toolkit_key or f"{root}/gpgkey"
    # DGX OS has the toolkit in repositories of its own.
    repository = (
        None if host.os["dgx"] else host.repository("container-toolkit", url, "/libnvidia-container/", key, "/")
    )
    return {"repository": repository, "packages": PACKAGES, "why": reason}


def decide(host: Situation) -> Doc | None:
    if not host.has_gpu:
        return None
    steps, driver = _installation(host), host.facts["driver"]
    for path, fresh in driver["cdi"].items():
        if driver["cards"] and not fresh and path.startswith("/etc/"):
            host.findings.warn(f"{path} was made for another driver. Remove it: a fresh spec is kept in /var/run/cdi.")
    stale = not any(driver["cdi"].values()) or not driver["cdi"].get("/var/run/cdi/nvidia.yaml", True)
    if not steps and version(installed(host.facts)) < version(REFRESHES_ITSELF):
        files = {FILES[0]: kit.render(f"units/{OWN_UNIT}.j2")}
        return host.service(OWN_UNIT, files, wanted=True, restart=stale)
    return {**steps, "restart": [VENDOR_UNIT]} if steps or stale else None


def warn_of_reloads(host: Situation) -> None:
    docker = host.facts["docker"]
    if docker["cgroup_driver"] == "systemd" and (
        names := [each["name"] for each in docker["containers"] if each["hooked"]]
    ):
        host.findings.warn(
            f"a systemd reload, such as preparing this host causes, can cut {', '.join(names)} off from the GPU. "
            "Recreate them with --device nvidia.com/gpu=all in place of --gpus."
        )
