"""The two operating systems that a lab host can have, and which of them the running lab has."""

import os
from dataclasses import dataclass

from .common import STATE, LabError

_RECORD = STATE / "system"


@dataclass(frozen=True)
class System:
    name: str
    codename: str
    python: str
    # Packages beyond those that image/Dockerfile names. libsubid is for Docker's stand-in packages.
    extras: tuple[str, ...]


OLDER = System("older", "trixie", "3.13", ("libsubid5",))
CURRENT = System("current", "forky", "3.14", ("sudo-rs", "needrestart"))
SYSTEMS = {system.name: system for system in (OLDER, CURRENT)}


def named(name: str) -> System:
    if name not in SYSTEMS:
        raise LabError(f"there is no system {name!r}. Set SYSTEM or LAB_SYSTEM to {' or '.join(SYSTEMS)}")
    return SYSTEMS[name]


def chosen(default: System = OLDER) -> System:
    """Return the system that LAB_SYSTEM names, or else the default."""
    return named(os.environ.get("LAB_SYSTEM") or default.name)


def split(machine: str, default: System) -> tuple[System, str]:
    """Split a name such as `current-rtx-5090` into its system, which it may leave out, and its kind of machine."""
    prefix, _, kind = machine.partition("-")
    if prefix in SYSTEMS:
        return SYSTEMS[prefix], kind
    return default, machine


def record(system: System) -> None:
    _RECORD.write_text(system.name)


def of_running_lab() -> System:
    """Return the system that the lab was started with. Single hosts may have the other."""
    return named(_RECORD.read_text())
