"""The service with which the fleet's cache serves the other hosts."""

import json

from ...module_utils.contract.fetching import CACHE_CONFIG, CACHE_UNIT, CACHE_USER
from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.memory import holder_label
from ...module_utils.contract.paths import PROGRAM
from .. import kit
from . import agent
from .common import UNITS, Situation

UNIT = CACHE_UNIT
FILES = [f"{UNITS}/{UNIT}", str(CACHE_CONFIG)]


def decide(host: Situation) -> Doc | None:
    port, wanted = host.settings.cache_port, host.is_cache
    if wanted and (holder := host.facts["listeners"].get(str(port))) and holder.get("unit") != UNIT:
        host.findings.error(f"port {port} is held by {holder_label(holder)}. Stop it, or change sparkfleet_cache_port.")
    config = json.dumps({"folder": f"{host.settings.data_dir}/blobs", "port": port}) + "\n"
    files = dict(zip(FILES, (kit.render(f"units/{UNIT}.j2", program=PROGRAM), config), strict=True))
    steps = host.service(UNIT, files, wanted, restart=agent.program_is_outdated(host))
    return {**steps, "users": [CACHE_USER]} if steps and wanted else steps
