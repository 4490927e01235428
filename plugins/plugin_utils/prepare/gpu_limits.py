"""Caps on the GPU's clock and power, for machines that shut off under load."""

from ...module_utils.contract.legacy import Doc
from .. import kit
from .common import UNITS, Situation

UNIT = "sparkfleet-gpu-limits.service"
FILES = [f"{UNITS}/{UNIT}"]


def decide(host: Situation) -> Doc | None:
    mhz, watts = host.settings.gpu_max_mhz, host.settings.gpu_max_watts
    if watts and host.hardware == "dgx-spark":
        host.findings.error(
            "a GB10 has no power limit to set. Replace sparkfleet_gpu_max_watts with sparkfleet_gpu_max_mhz: 2200."
        )
    files = {FILES[0]: kit.render(f"units/{UNIT}.j2", mhz=mhz, watts=watts)}
    steps = host.service(UNIT, files, wanted=host.has_gpu and bool(mhz or watts))
    # Stopped under its old file, the unit lifts the caps that it had set.
    return {"stop": [UNIT], **steps} if steps and host.facts["units"][UNIT]["exists"] else steps
