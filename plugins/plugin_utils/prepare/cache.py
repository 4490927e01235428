"""The service with which the fleet's cache serves the other hosts."""

import json

from ...module_utils.contract.fetching import CACHE_CONFIG, CACHE_UNIT, CACHE_USER
from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.services import UNITS
from .. import kit
from . import agent
from .common import Situation
from .record import Role
from .steps import Steps, combine

UNIT = CACHE_UNIT
UNIT_FILE, CONFIG = FILES = [f"{UNITS}/{UNIT}", str(CACHE_CONFIG)]


def decide(host: Situation) -> Steps | None:
    if not host.is_cache:
        return host.removed(UNIT, FILES)
    port = host.settings.cache_port
    host.require_port(port, UNIT, "sparkfleet_cache_port")
    files = {
        UNIT_FILE: kit.render(f"units/{UNIT}.j2", program=PROGRAM),
        CONFIG: json.dumps({"folder": f"{host.settings.data_dir}/blobs", "port": port}) + "\n",
    }
    steps = host.running(UNIT, files, restart=agent.is_outdated(host.facts))
    return combine(steps, Steps(users=[CACHE_USER])) if steps else None


ROLE = Role(
    name="cache",
    order=80,
    summary="Fetches each image and model once to the host in the group caches, which serves them to the others.",
    page="downloads",
    decide=decide,
    means="the cache's service is not as the inventory wants it",
    files=FILES,
    units=[UNIT],
    needs=["agent"],
    without_engines=True,
)
