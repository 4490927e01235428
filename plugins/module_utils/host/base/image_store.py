"""Where Docker keeps images. It has two stores: its own, and containerd's, which a fresh Docker 29 uses."""

from __future__ import annotations

import re
from pathlib import Path

from ...contract.words import FreeForm
from . import system

CONTAINERD_CONFIG = Path("/etc/containerd/config.toml")
CONTAINERD_ROOT = "/var/lib/containerd"


def folder(info: FreeForm) -> str:
    """Return the folder that a pull fills, given Docker's reply to /info, which is empty if it does not answer."""
    own = str(info.get("DockerRootDir") or "/var/lib")
    if ["driver-type", "io.containerd.snapshotter.v1"] not in (info.get("DriverStatus") or []):
        return own
    # Where the system runs no containerd, Docker starts one, with its socket and its files in Docker's own folders.
    if "/docker/containerd/" in (info.get("Containerd") or {}).get("Address", ""):
        return f"{own}/containerd"
    # Keys before the first table are containerd's own. Python 3.10 has no reader for TOML.
    settings = re.split(r"(?m)^\s*\[", system.read(CONTAINERD_CONFIG))[0]
    moved = re.search(r"""(?m)^\s*root\s*=\s*(["'])(.+?)\1""", settings)
    return moved[2] if moved else CONTAINERD_ROOT
