"""Facts about the operating system. Files are read where that spares starting a program."""

from __future__ import annotations

import re
from pathlib import Path

from ...contract.facts import OperatingSystem
from ..base.system import read, run

_PACKAGES = re.compile(
    r"nvidia|cuda|docker|containerd|^(runc|haproxy|prometheus|iptables|openssl|openssh-client|git|gpg|sudo|python3|python3-venv)$"
    r"|^needrestart$|^linux-(image|headers|generic)"
)


def assignments(text: str) -> dict[str, str]:
    """Read NAME=value lines, quoted or not. Where a name repeats, the last is current."""
    pairs = (line.split("=", 1) for line in text.splitlines() if "=" in line and not line.startswith("#"))
    return {name.strip(): value.strip().strip("\"'") for name, value in pairs}


def operating_system() -> OperatingSystem:
    release, dgx = assignments(read("/etc/os-release")), assignments(read("/etc/dgx-release"))
    dgx_version = ""
    if dgx or "DGX SPARK" in read("/etc/fastos-release"):
        # Only the version: that file also holds the serial number.
        dgx_version = dgx.get("DGX_OTA_VERSION") or dgx.get("DGX_SWBUILD_VERSION") or "unknown"
    kernel, _, processor = run("uname", "-rm").partition(" ")
    return {
        "id": release.get("ID", "unknown"),
        "version": release.get("VERSION_ID", ""),
        "codename": release.get("VERSION_CODENAME", ""),
        "dgx": dgx_version,
        "machine": processor,
        "kernel": kernel,
        "desktop": Path("/etc/systemd/system/display-manager.service").exists(),
        "systemd": Path("/run/systemd/system").is_dir(),
    }


def packages(status: str) -> dict[str, str]:
    """Return the versions of the installed packages that concern sparkfleet, from dpkg's status file."""
    found = {}
    for stanza in status.split("\n\n"):
        name = stanza.partition("\n")[0].removeprefix("Package: ")
        if _PACKAGES.search(name) and re.search(r"^Status: \w+ ok installed$", stanza, re.MULTILINE):
            found[name] = re.findall(r"^Version: (.*)$", stanza, re.MULTILINE)[0]
    return found


def repository_urls(text: str) -> list[str]:
    """Return the enabled repositories in a sources file of either format, without any login."""
    urls = []
    for stanza in re.split(r"\n\s*\n", re.sub(r"(?m)^\s*#.*\n?", "", text)):
        if not re.search(r"(?im)^enabled:\s*(no|false)", stanza):
            for line in re.findall(r"(?im)^\s*(?:deb\s+(?:\[.*?\]\s*)?(\S+)|uris:(.*))", stanza):
                urls += "".join(line).split()
    return [re.sub(r"//[^/]*@", "//", url) for url in urls]


def apt_sources() -> dict[str, list[str]]:
    folder = Path("/etc/apt/sources.list.d")
    paths = [Path("/etc/apt/sources.list"), *folder.glob("*.list"), *folder.glob("*.sources")]
    return {str(path): repository_urls(read(path)) for path in paths}
