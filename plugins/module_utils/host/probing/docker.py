"""Facts about Docker, and the containers that it runs."""

from __future__ import annotations

import shutil
from pathlib import Path

from ... import disk
from ...contract.facts import Container, Docker
from ...contract.words import FreeForm
from ..base import containers, image_store, system


def _is_hooked(container_id: str) -> bool:
    """Tell whether a container got a GPU by the hook alone. One that has ended meanwhile did not."""
    config = (containers.ask(f"/containers/{container_id}/json") or {}).get("HostConfig", {})
    drivers = [request.get("Driver") for request in config.get("DeviceRequests") or []]
    by_hook = config.get("Runtime") == "nvidia" or any(name != "cdi" for name in drivers)
    return by_hook and not any("nvidia" in device["PathOnHost"] for device in config.get("Devices") or [])


def _container(listed: FreeForm, has_gpu: bool, slugs: list[str]) -> Container:
    name = listed["Names"][0].lstrip("/")
    own_names = {"sparkfleet.trial", *(f"sparkfleet-{slug}" for slug in slugs)}
    return Container(
        id=listed["Id"],
        name=name,
        ours=containers.LABEL in (listed.get("Labels") or {}) or name in own_names,
        ports=[port["PublicPort"] for port in listed.get("Ports") or [] if "PublicPort" in port],
        hooked=has_gpu and _is_hooked(listed["Id"]),
    )


def facts(has_gpu: bool, slugs: list[str]) -> Docker:
    """Describe Docker. `slugs` are those of the host's servers."""
    info, running = containers.ask("/info") or {}, containers.ask("/containers/json")
    program = shutil.which("dockerd") or shutil.which("docker") or ""
    has_answered = bool(info) and running is not None
    return Docker(
        installed=bool(info or shutil.which("dockerd")),
        snap=Path("/snap/bin/docker").exists() or program.startswith("/snap/"),
        silent=not has_answered and system.attempt("systemctl", "is-active", "docker.service")[0] == 0,
        version=info.get("ServerVersion", ""),
        cdi=bool(info.get("CDISpecDirs")),
        cgroup_driver=info.get("CgroupDriver", ""),
        free=disk.free_bytes(image_store.folder(info)),
        containers=[_container(each, has_gpu, slugs) for each in running or []],
    )
