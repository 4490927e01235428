"""The program and the units with which a host runs its servers unaided."""

import functools
import hashlib
import io
import json
import zipfile

from ...module_utils.contract import caretaking
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.services import UNITS
from .. import kit
from ..planning.schema import Settings
from .common import Situation, proxy_environment
from .record import Role
from .steps import Steps

RECOVER = "sparkfleet-recover.service"
DRAIN = "sparkfleet-drain.service"
TEMPLATES = {
    f"{UNITS}/sparkfleet-server@.service": "units/sparkfleet-server@.service.j2",
    f"{UNITS}/{RECOVER}": f"units/{RECOVER}.j2",
    f"{UNITS}/{DRAIN}": f"units/{DRAIN}.j2",
    f"{UNITS}/{caretaking.UNIT}": f"units/{caretaking.UNIT}.j2",
}
NEEDRESTART = "/etc/needrestart/conf.d/sparkfleet.conf"


class AgentSteps(Steps, total=False):
    # Whether to install the program.
    program: bool
    # Whether to write the caretaker's settings. They can hold secrets, and so are not among `files`.
    settings: bool


@functools.cache
def program() -> bytes:
    """Build sparkfleet-host: a zip application, the same byte for byte wherever it is built."""
    folder = kit.ROOT / "plugins/module_utils"
    sources = {f"sparkfleet_host/{path.relative_to(folder)}": path.read_bytes() for path in folder.rglob("*.py")}
    sources["sparkfleet_host/__init__.py"] = b""
    sources["__main__.py"] = sources.pop("sparkfleet_host/bootstrap.py")
    buffer = io.BytesIO()
    buffer.write(b"#!/usr/bin/python3 -I\n")
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source)
    return buffer.getvalue()


@functools.cache
def version() -> str:
    return hashlib.sha256(program()).hexdigest()


def is_outdated(facts: Facts) -> bool:
    """Tell whether the host lacks this version's program."""
    return facts["files"][PROGRAM] != version()


def caretaker_settings(name: str, settings: Settings) -> str:
    chosen = caretaking.CaretakerSettings(
        host=name,
        probation_hours=settings.probation_hours,
        webhook=settings.webhook or "",
        proxy=proxy_environment(settings) if settings.webhook else {},
        folders=[settings.data_dir, "/var/lib/docker"],
    )
    return json.dumps({"format": 1, **chosen}) + "\n"


def _to_enable(facts: Facts) -> list[str]:
    recover, drain = facts["units"][RECOVER], facts["units"][DRAIN]
    # The drain works only while its unit is active.
    is_right = {RECOVER: recover["enabled"], DRAIN: drain["enabled"] and drain["active"]}
    return [unit for unit in is_right if not is_right[unit]]


def decide(host: Situation) -> AgentSteps | None:
    files = {path: kit.render(template, program=PROGRAM) for path, template in TEMPLATES.items()}
    if "needrestart" in host.facts["packages"]:
        files[NEEDRESTART] = kit.render("system/needrestart.conf.j2")
    caretaker = {path: text for path, text in files.items() if path.endswith(caretaking.UNIT)}
    must_restart = host.running(caretaking.UNIT, caretaker, restart=is_outdated(host.facts))
    steps = AgentSteps(
        settings=bool(host.outdated({str(caretaking.SETTINGS): caretaker_settings(host.name, host.settings)})),
        restart=[caretaking.UNIT] if must_restart else [],
        program=is_outdated(host.facts),
        files=host.outdated(files),
        enable=_to_enable(host.facts),
        remove=host.facts["overriding"],
    )
    return steps if any(steps.values()) else None


ROLE = Role(
    name="agent",
    order=10,
    summary="Installs sparkfleet-host and the units with which a host runs and recovers its servers.",
    page="unattended",
    decide=decide,
    means="sparkfleet's program, units or caretaker are missing, or not as this version and the inventory want them",
    files=[PROGRAM, *TEMPLATES, NEEDRESTART, str(caretaking.SETTINGS)],
    units=[RECOVER, DRAIN, caretaking.UNIT],
)
