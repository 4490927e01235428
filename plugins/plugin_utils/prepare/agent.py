"""The program and the units with which a host runs its servers unaided."""

import functools
import hashlib
import io
import zipfile

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.paths import PROGRAM
from .. import kit
from .common import UNITS, Situation

RECOVER = "sparkfleet-recover.service"
UNIT_FILES = {f"{UNITS}/{unit}": f"units/{unit}.j2" for unit in ("sparkfleet-server@.service", RECOVER)}
FILES = [PROGRAM, *UNIT_FILES]


@functools.cache
def program() -> bytes:
    """A zip application, the same byte for byte wherever it is built."""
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


def is_outdated(facts: Doc) -> bool:
    return bool(facts["files"][PROGRAM] != hashlib.sha256(program()).hexdigest())


def program_is_outdated(host: Situation) -> bool:
    return is_outdated(host.facts)


def decide(host: Situation) -> Doc | None:
    files = host.outdated({path: kit.render(template, program=PROGRAM) for path, template in UNIT_FILES.items()})
    enable = [] if host.facts["units"][RECOVER]["enabled"] else [RECOVER]
    steps = {"program": program_is_outdated(host), "files": files, "enable": enable, "remove": host.facts["overriding"]}
    return steps if any(steps.values()) else None
