"""Everything that the planner needs to know of a host, in one call that changes nothing."""

from __future__ import annotations

import re
from pathlib import Path

from ..contract.legacy import Doc
from ..contract.units import boot_id
from .access import services
from .base import containers, processes, system
from .fetching import weights
from .probing import daemon_json, gpus, machine, memory
from .serving import link, server, survey


def _overriding_units() -> list[str]:
    """Files that make one of our units run something else. Drop-ins that only tune it are the user's."""
    units = server.AT_BOOT.parent
    drop_ins = [
        path for path in units.glob("sparkfleet-*.d/*.conf") if re.search(r"(?m)^\s*ExecStart\s*=", system.read(path))
    ]
    return sorted(map(str, [*drop_ins, *units.glob("sparkfleet-server@?*.service")]))


def inspect(request: Doc) -> Doc:
    pci, operating_system = gpus.pci_ids(), machine.operating_system()
    deployed, packages = survey.deployment(request["units"]), machine.packages(system.read("/var/lib/dpkg/status"))
    return {
        **deployed,
        "access": services.facts(deployed["units"], packages),
        "boot": boot_id(),
        "os": operating_system,
        "packages": packages,
        "apt_sources": machine.apt_sources(),
        "pci": pci,
        "driver": machine.driver(operating_system["kernel"]) if pci else None,
        "docker": machine.docker(bool(pci), [each["release"]["slug"] for each in deployed["servers"].values()]),
        "daemon_json": daemon_json.compare(request["daemon_json"]),
        "memory": {
            key: value
            for key, value in memory.meminfo().items()
            if key in ("MemTotal", "MemAvailable", "CmaTotal", "CmaFree")
        },
        "largest": processes.largest(3),
        "free": system.free_bytes(request["data_dir"]),
        "ssh_keys": machine.ssh_host_keys(),
        "listeners": {str(port): holder for port, holder in processes.listeners(request["ports"]).items()},
        "files": {path: system.sha256(path) for path in request["files"]},
        "missing_paths": [path for path in request["paths"] if not Path(path).exists()],
        "blobs": [path.name for path in Path(request["data_dir"], "blobs").glob("*")],
        "links": machine.links() if request["links"] else [],
        "interfaces": link.interfaces() if request.get("interfaces") else {},
        "activity": {
            name: each.counters(2)
            for name, each in (server.last_good(deployed["state"]) if request.get("activity") else {}).items()
        },
        "overriding": _overriding_units(),
        "images": containers.staged_digests(),
        "weights": [folder.name for folder in Path(request["data_dir"], "weights").glob("*") if weights.intact(folder)],
    }
