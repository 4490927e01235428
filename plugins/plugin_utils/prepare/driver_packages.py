"""Which NVIDIA driver a host needs, and the packages and repository that bring it."""

import re

from .common import Situation, version
from .steps import Repository

# The oldest driver for each CUDA, from NVIDIA's release notes.
CUDA_FLOORS = {(13, 0): "580.65.06", (12, 9): "575.51.03", (12, 8): "570.26", (12, 0): "525.60.13"}
# Debian 13's repository lacks the cuda-archive-keyring.gpg that NVIDIA's guide names.
DEBIAN_KEYS = {"12": "3bf863cc.pub", "13": "8793F200.pub"}
NEWEST_DEBIAN = "13"
BLACKWELL = {"dgx-spark", "rtx-5090", "rtx-pro-6000"}


def floor(host: Situation) -> str:
    """Return the oldest driver that will do. An image that does not say is taken for CUDA 13, as vLLM's are."""
    cuda = version(host.cuda)[:2] or (13, 0)
    needed = next((driver for since, driver in CUDA_FLOORS.items() if cuda >= since), "450")
    if host.hardware in BLACKWELL:
        return max(needed, CUDA_FLOORS[12, 8], key=version)
    return needed


def branch(host: Situation) -> int:
    """Return the branch to install."""
    if host.settings.driver_branch:
        return host.settings.driver_branch
    # NVIDIA's repository for Debian 13 begins at 590.
    return 595 if host.os["id"] == "debian" and host.os_release != "12" else 580


def kernel_line(host: Situation) -> str:
    """Return what follows linux-image- in the package that brings this host its kernels, or else the running kernel."""
    flavour = re.sub(r"^[\d.]+(-\d+)?(\+\w+)*-", "", host.os["kernel"])
    lines = [
        name.removeprefix("linux-image-")
        for name in host.facts["packages"]
        if name.startswith(f"linux-image-{flavour}")
    ]
    return max(lines, key=len, default=host.os["kernel"])


def packages(host: Situation) -> list[str]:
    number, line = branch(host), kernel_line(host)
    if host.os["id"] == "debian":
        image = [f"linux-image-{line}"] if line != host.os["kernel"] else []
        driver = ["nvidia-open"] if host.os["desktop"] else ["nvidia-driver-cuda", "nvidia-kernel-open-dkms"]
        return [f"linux-headers-{line}", *image, *driver, "nvidia-persistenced"]
    # Ubuntu's prebuilt modules are signed, so they load under Secure Boot.
    if host.os["desktop"]:
        return [f"linux-headers-{line}", f"linux-modules-nvidia-{number}-open-{line}", f"nvidia-driver-{number}-open"]
    server = [f"nvidia-headless-no-dkms-{number}-server-open", f"nvidia-utils-{number}-server"]
    return [f"linux-headers-{line}", f"linux-modules-nvidia-{number}-server-open-{line}", *server]


def debian_repository(host: Situation) -> Repository:
    """Return NVIDIA's repository for this Debian, or for the newest that it has one for."""
    made_for = host.os_release
    if made_for not in DEBIAN_KEYS:
        made_for = NEWEST_DEBIAN
        host.findings.warn(
            f"the driver for Debian {host.os_release} comes from NVIDIA's repository for Debian {made_for}."
        )
    place = f"debian{made_for}/{'x86_64' if host.architecture == 'amd64' else 'sbsa'}"
    url = f"{host.settings.cuda_repository}/{place}/"
    key = host.settings.cuda_key or url + DEBIAN_KEYS[made_for]
    return host.repository("cuda", url, f"compute/cuda/repos/{place}", key, "/")
