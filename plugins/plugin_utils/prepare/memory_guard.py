"""The service that stops an engine before unified memory runs out."""

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.units import GIB, size
from .. import kit
from ..planning import hardware
from . import agent
from .common import UNITS, Situation

UNIT = "sparkfleet-guard.service"
FILES = {
    f"{UNITS}/{UNIT}": f"units/{UNIT}.j2",
    f"{UNITS}/ssh.service.d/sparkfleet.conf": "units/ssh.conf.j2",
    f"{UNITS}/system.slice.d/sparkfleet.conf": "units/system.slice.conf.j2",
}


def decide(host: Situation) -> Doc | None:
    settings, total = host.settings, host.facts["memory"]["MemTotal"]
    wanted = hardware.record(host.hardware)["unified"] if settings.memory_guard is None else settings.memory_guard
    if wanted and settings.memory_floor_gib * GIB > total / 2:
        host.findings.error(f"sparkfleet_memory_floor_gib is more than half of the host's {size(total)}. Lower it.")
    values = {"program": PROGRAM, "floor_mib": round(settings.memory_floor_gib * 1024)}
    files = {path: kit.render(template, **values) for path, template in FILES.items()}
    return host.service(UNIT, files, wanted, restart=agent.program_is_outdated(host))
