"""Everything that the planner needs to know of a host, in one call that changes nothing."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import disk
from ..contract.errors import HostError
from ..contract.facts import Address, Facts, InspectionRequest
from ..contract.link import LinkConfig
from ..contract.services import UNITS
from ..contract.state import Survey
from ..contract.units import boot_id
from .access import services
from .base import containers, lease, processes, system
from .fetching import layout
from .probing import controller, daemon_json, docker, driver, gpus, machine, memory, network
from .serving import link, server, survey
from .serving.linux import LOCAL


def _memory() -> dict[str, int]:
    wanted = ("MemTotal", "MemAvailable", "CmaTotal", "CmaFree")
    return {key: value for key, value in memory.meminfo().items() if key in wanted}


def _weights(data: Path) -> list[str]:
    return [folder.name for folder in data.glob("weights/*") if layout.intact(folder)]


def _overriding_units() -> list[str]:
    """Return the files that make one of our units run something else. Drop-ins that only tune it are the user's."""
    drop_ins = Path(UNITS).glob("sparkfleet-*.d/*.conf")
    replacing = [path for path in drop_ins if re.search(r"(?m)^\s*ExecStart\s*=", system.read(path))]
    return sorted(map(str, [*replacing, *Path(UNITS).glob("sparkfleet-server@?*.service")]))


def _wired_addresses(unread: list[str]) -> list[Address]:
    try:
        return network.wired_addresses()
    except HostError as error:
        unread.append(f"its addresses are unknown, so no direct link to the cache is used: {error}")
        return []


def _link_config(unread: list[str]) -> LinkConfig | None:
    try:
        return link.configuration()
    except HostError as error:
        unread.append(str(error))
        return None


def _activity(deployed: Survey) -> dict[str, dict[str, float]]:
    return {name: each.counters(2) for name, each in server.last_good(LOCAL, deployed["state"]).items()}


def inspect(request: InspectionRequest) -> Facts:
    # systemd takes as long to answer as all the rest takes together.
    with ThreadPoolExecutor(1) as pool:
        units = pool.submit(system.unit_states, request["units"])
        deployed: Survey = survey.deployment()
        pci, operating_system = gpus.pci_ids(), machine.operating_system()
        packages = machine.packages(system.read("/var/lib/dpkg/status"))
        docker_facts = docker.facts(bool(pci), [each["release"]["slug"] for each in deployed["servers"].values()])
        listeners = processes.listeners(request["ports"])
        deployed["units"] |= units.result()
    data, unread = Path(request["data_dir"]), list[str]()
    return {
        **deployed,
        "access": services.facts(deployed["units"], packages),
        "controller": controller.facts(unread),
        "lock": lease.holder(),
        "boot": boot_id(),
        "os": operating_system,
        "packages": packages,
        "apt_sources": machine.apt_sources(),
        "pci": pci,
        "driver": driver.facts(operating_system["kernel"], unread) if pci else None,
        "docker": docker_facts,
        "daemon_json": daemon_json.compare(request["daemon_json"]),
        "memory": _memory(),
        "largest": processes.largest(3),
        "free": disk.free_bytes(data),
        "listeners": {str(port): holder for port, holder in listeners.items()},
        "files": {path: system.sha256(path) for path in request["files"]},
        "missing_paths": [path for path in request["paths"] if not Path(path).exists()],
        "blobs": [path.name for path in data.glob("blobs/*")],
        "links": _wired_addresses(unread) if request["links"] else [],
        "interfaces": network.interfaces() if request["interfaces"] else {},
        "link": _link_config(unread) if request["interfaces"] else None,
        "activity": _activity(deployed) if request.get("activity") else {},
        "overriding": _overriding_units(),
        "images": containers.staged_digests(),
        "weights": _weights(data),
        "unread": unread,
    }
