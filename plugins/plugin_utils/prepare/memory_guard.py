"""The service that stops an engine before unified memory runs out."""

from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.services import UNITS
from ...module_utils.contract.units import GIB, size
from .. import kit
from ..planning import hardware
from . import agent
from .common import Situation
from .record import Role
from .steps import Steps

UNIT = "sparkfleet-guard.service"
TEMPLATES = {
    f"{UNITS}/{UNIT}": f"units/{UNIT}.j2",
    f"{UNITS}/ssh.service.d/sparkfleet.conf": "units/ssh.conf.j2",
    f"{UNITS}/system.slice.d/sparkfleet.conf": "units/system.slice.conf.j2",
}


def decide(host: Situation) -> Steps | None:
    is_wanted = host.settings.memory_guard
    if is_wanted is None:
        is_wanted = hardware.record(host.hardware)["unified"]
    if not is_wanted:
        return host.removed(UNIT, TEMPLATES)
    floor_gib, total = host.settings.memory_floor_gib, host.facts["memory"]["MemTotal"]
    if floor_gib * GIB > total / 2:
        host.findings.error(f"sparkfleet_memory_floor_gib is more than half of the host's {size(total)}. Lower it.")
    floor_mib = round(floor_gib * 1024)
    files = {path: kit.render(template, program=PROGRAM, floor_mib=floor_mib) for path, template in TEMPLATES.items()}
    return host.running(UNIT, files, restart=agent.is_outdated(host.facts))


ROLE = Role(
    name="memory_guard",
    order=50,
    summary="Runs the service that stops an engine before unified memory runs out.",
    decide=decide,
    means="the memory guard is not as the inventory wants it",
    files=list(TEMPLATES),
    units=[UNIT],
    needs=["agent"],
    examined=True,
)
