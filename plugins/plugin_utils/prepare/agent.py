"""The program and the units with which a host runs its servers unaided."""

import functools
import hashlib
import io
import zipfile

from ...module_utils.contract.facts import Facts
from ...module_utils.contract.paths import PROGRAM
from ...module_utils.contract.services import UNITS
from .. import kit
from .common import Situation
from .record import Role
from .steps import Steps

RECOVER = "sparkfleet-recover.service"
TEMPLATES = {
    f"{UNITS}/sparkfleet-server@.service": "units/sparkfleet-server@.service.j2",
    f"{UNITS}/{RECOVER}": f"units/{RECOVER}.j2",
}
NEEDRESTART = "/etc/needrestart/conf.d/sparkfleet.conf"


class AgentSteps(Steps, total=False):
    # Whether to install the program.
    program: bool


@functools.cache
def program() -> bytes:
    """Build sparkfleet-host: a zip application, the same byte for byte wherever it is built."""
    folder = kit.ROOT / "plugins/module_utils"
    sources = {f"sparkfleet_host/{path.relative_to(folder)}": path.read_bytes() for path in folder.rglob("*.py")}
    sources["sparkfleet_host/__init__.py"] = b""
    sources["__main__.py"] = b"from sparkfleet_host.host.main import main\n\nraise SystemExit(main())\n"
    buffer = io.BytesIO()
    buffer.write(b"#!/usr/bin/python3 -I\n")
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source)
    return buffer.getvalue()


def is_outdated(facts: Facts) -> bool:
    """Tell whether the host lacks this version's program."""
    return facts["files"][PROGRAM] != hashlib.sha256(program()).hexdigest()


def decide(host: Situation) -> AgentSteps | None:
    files = {path: kit.render(template, program=PROGRAM) for path, template in TEMPLATES.items()}
    if "needrestart" in host.facts["packages"]:
        files[NEEDRESTART] = kit.render("system/needrestart.conf.j2")
    steps = AgentSteps(
        program=is_outdated(host.facts),
        files=host.outdated(files),
        enable=[] if host.facts["units"][RECOVER]["enabled"] else [RECOVER],
        remove=host.facts["overriding"],
    )
    return steps if any(steps.values()) else None


ROLE = Role(
    name="agent",
    order=10,
    summary="Installs sparkfleet-host and the units with which a host runs and recovers its servers.",
    page="architecture",
    decide=decide,
    means="sparkfleet's program or units are missing, or of another version",
    files=[PROGRAM, *TEMPLATES, NEEDRESTART],
    units=[RECOVER],
)
