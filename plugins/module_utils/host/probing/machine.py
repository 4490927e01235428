"""Facts about the operating system, the driver and Docker. Files are read where that spares starting a program."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
from pathlib import Path

from ...contract.legacy import Doc
from ..base import containers, system
from ..base.system import attempt, read
from . import gpus

_PACKAGES = re.compile(
    r"nvidia|cuda|docker|containerd|^(runc|haproxy|prometheus|iptables|openssl|openssh-client|git|gpg|sudo|python3|python3-venv)$|^linux-(image|headers|generic)"
)
_SECURE_BOOT = Path("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")


def assignments(text: str) -> dict[str, str]:
    """NAME=value lines, quoted or not. Where a name repeats, the last is current."""
    pairs = (line.split("=", 1) for line in text.splitlines() if "=" in line and not line.startswith("#"))
    return {name.strip(): value.strip().strip("\"'") for name, value in pairs}


def operating_system() -> Doc:
    release, dgx = assignments(read("/etc/os-release")), assignments(read("/etc/dgx-release"))
    is_dgx = bool(dgx) or "DGX SPARK" in read("/etc/fastos-release")
    kernel, _, processor = attempt("uname", "-rm")[1].partition(" ")
    return {
        "id": release.get("ID", "unknown"),
        "version": release.get("VERSION_ID", ""),
        "codename": release.get("VERSION_CODENAME", ""),
        # Only the version: that file also holds the serial number.
        "dgx": (dgx.get("DGX_OTA_VERSION") or dgx.get("DGX_SWBUILD_VERSION") or "unknown") if is_dgx else "",
        "machine": processor,
        "kernel": kernel,
        "desktop": Path("/etc/systemd/system/display-manager.service").exists(),
        "systemd": Path("/run/systemd/system").is_dir(),
    }


def packages(status: str) -> dict[str, str]:
    found = {}
    for stanza in status.split("\n\n"):
        name = stanza.partition("\n")[0].removeprefix("Package: ")
        if _PACKAGES.search(name) and re.search(r"^Status: \w+ ok installed$", stanza, re.MULTILINE):
            found[name] = re.findall(r"^Version: (.*)$", stanza, re.MULTILINE)[0]
    return found


def repository_urls(text: str) -> list[str]:
    """The enabled repositories in a sources file of either format, without any login."""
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


def _module(kernel: str) -> Doc | None:
    status, output = attempt("modinfo", "-k", kernel, "nvidia")
    fields = {name: value.strip() for name, _, value in (line.partition(":") for line in output.splitlines())}
    if status:
        return None
    return {
        "version": fields.get("version", ""),
        "signer": fields.get("signer", ""),
        "open": "MIT" in fields.get("license", ""),
    }


def driver(running: str) -> Doc:
    cards, error = gpus.cards()
    kernels = [path.name.removeprefix("vmlinuz-") for path in Path("/boot").glob("vmlinuz-*")]
    newest = max(kernels or [running], key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    return {
        "cards": cards,
        "error": error,
        "holders": gpus.holders() if cards else [],
        "loaded": gpus.loaded_driver(),
        "nouveau": Path("/sys/module/nouveau").exists(),
        "modules": {kernel: _module(kernel) for kernel in {running, newest}},
        "newest_kernel": newest,
        "secure_boot": _SECURE_BOOT.exists() and _SECURE_BOOT.read_bytes()[-1:] == b"\1",
        "run_installer": Path("/usr/bin/nvidia-uninstall").exists(),
        "awaits_reboot": Path("/run/sparkfleet-reboot-needed").exists(),
        # A spec names the driver's libraries by version.
        "cdi": {path: bool(cards) and cards[0]["driver"] in text for path, text in gpus.cdi_specs().items()},
    }


def _hooked(container: Doc) -> bool:
    """Whether it got a GPU by the hook alone, which a systemd reload can take away."""
    config = (containers.ask(f"/containers/{container['Id']}/json") or {}).get("HostConfig", {})
    drivers = [request.get("Driver") for request in config.get("DeviceRequests") or []]
    by_hook = config.get("Runtime") == "nvidia" or any(name != "cdi" for name in drivers)
    return by_hook and not any("nvidia" in device["PathOnHost"] for device in config.get("Devices") or [])


def docker(has_gpu: bool, slugs: list[str]) -> Doc:
    own_names = {"/sparkfleet.trial", *(f"/sparkfleet-{slug}" for slug in slugs)}
    info, running = containers.ask("/info") or {}, containers.ask("/containers/json") or []
    program = shutil.which("dockerd") or shutil.which("docker") or ""
    return {
        "installed": bool(info or shutil.which("dockerd")),
        "snap": Path("/snap/bin/docker").exists() or program.startswith("/snap/"),
        "version": info.get("ServerVersion", ""),
        "cdi": bool(info.get("CDISpecDirs")),
        "cgroup_driver": info.get("CgroupDriver", ""),
        "free": system.free_bytes(info.get("DockerRootDir") or "/var/lib"),
        "containers": [
            {
                "id": each["Id"],
                "name": each["Names"][0].lstrip("/"),
                "ours": containers.LABEL in (each.get("Labels") or {}) or each["Names"][0] in own_names,
                "ports": [port["PublicPort"] for port in each.get("Ports") or [] if "PublicPort" in port],
                "hooked": has_gpu and _hooked(each),
            }
            for each in running
        ],
    }


def ssh_host_keys() -> list[str]:
    keys = [read(path).split()[1:2] for path in sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))]
    return [hashlib.sha256(key[0].encode()).hexdigest()[:16] for key in keys if key]


def links() -> list[Doc]:
    """The host's IPv4 addresses, each with its link's speed in Mbit/s."""
    status, output = attempt("ip", "-4", "-json", "address", "show", "up", "scope", "global")
    found = []
    for link in json.loads(output) if status == 0 and output.startswith("[") else []:
        speed = read(f"/sys/class/net/{link.get('ifname')}/speed")
        if speed.isdecimal() and not link["ifname"].startswith(("docker", "br-", "virbr")):
            addresses = [f"{each['local']}/{each['prefixlen']}" for each in link["addr_info"] if each]
            found += [{"address": address, "speed": int(speed)} for address in addresses]
    return found
