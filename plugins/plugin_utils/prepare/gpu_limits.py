"""Caps on the GPU's clock and power, for machines that shut off under load."""

from ...module_utils.contract.services import UNITS
from .. import kit
from .common import Situation
from .record import Role
from .steps import Steps

UNIT = "sparkfleet-gpu-limits.service"
UNIT_FILE = f"{UNITS}/{UNIT}"


def decide(host: Situation) -> Steps | None:
    mhz, watts = host.settings.gpu_max_mhz, host.settings.gpu_max_watts
    if watts and host.hardware == "dgx-spark":
        host.findings.error(
            "a GB10 has no power limit to set. Replace sparkfleet_gpu_max_watts with sparkfleet_gpu_max_mhz: 2200."
        )
    if not (host.wants_gpu and (mhz or watts)):
        return host.removed(UNIT, [UNIT_FILE])
    steps = host.running(UNIT, {UNIT_FILE: kit.render(f"units/{UNIT}.j2", mhz=mhz, watts=watts)})
    if steps and host.facts["units"][UNIT]["exists"]:
        # Stopped under its old file, the unit lifts the caps that it had set.
        steps["stop"] = [UNIT]
    return steps


ROLE = Role(
    name="gpu_limits",
    order=60,
    summary="Caps the GPU's clock or power, also across reboots.",
    decide=decide,
    means="the GPU's caps are not as the inventory wants them",
    files=[UNIT_FILE],
    units=[UNIT],
    examined=True,
)
