"""Updates the host's packages with apt. Firmware is not among them."""

from __future__ import annotations

import os
import re
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from ...contract.errors import HostError
from ...contract.jobs import JobResult
from ...contract.maintenance import MaintenanceRequest, UpdatesResult
from ...contract.state import Event
from ...contract.words import Say
from ..base import system
from ..base.records import Records
from . import boots, grub

REBOOT_REQUIRED = Path("/run/reboot-required")
_OPTIONS = (
    "DPkg::Lock::Timeout=600",
    # Phasing gives like hosts different packages, and has left a Spark with a kernel but not its module.
    "APT::Get::Never-Include-Phased-Updates=true",
    # Files that the owner has changed stay.
    "Dpkg::Options::=--force-confdef",
    "Dpkg::Options::=--force-confold",
    "APT::Update::Error-Mode=any",
)
# Without these the host serves nothing, or cannot be reached.
_VITAL = re.compile(r"docker-ce|docker\.io|haproxy|openssh-server|nvidia-container-toolkit|python3|sudo")
_LIST_TRIES, _LIST_PAUSE = 3, 10
_FETCH_SECONDS = 3 * 3600


@dataclass
class Changes:
    installs: list[str]
    removes: list[str]

    def __bool__(self) -> bool:
        return bool(self.installs or self.removes)

    def __str__(self) -> str:
        kernels_first = sorted(self.installs, key=lambda name: not name.startswith(("linux-image", "nvidia")))
        names = textwrap.shorten(", ".join(kernels_first), 200, placeholder=" and more", break_on_hyphens=False)
        removed = f"; removed: {', '.join(self.removes)}" if self.removes else ""
        return f"{len(self.installs)} updated or new ({names}){removed}"


def read_simulation(text: str) -> Changes:
    """Read what `apt-get --simulate` prints."""
    return Changes(re.findall(r"^Inst (\S+)", text, re.MULTILINE), re.findall(r"^Remv (\S+)", text, re.MULTILINE))


def _apt(request: MaintenanceRequest, *words: str, timeout: float | None) -> str:
    # The reboot restarts every service, so needrestart need not.
    quiet = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "LC_ALL": "C"}
    options = [word for option in _OPTIONS for word in ("-o", option)]
    environment = {**os.environ, **request["secrets"]["proxy"], **quiet}
    status, output = system.attempt("apt-get", "--yes", *options, *words, env=environment, timeout=timeout)
    if status:
        errors = re.findall(r"^(?:E|dpkg): .*", output, re.MULTILINE) or output.splitlines()[-3:]
        raise HostError(f"apt-get {words[0]} failed: {' '.join(errors)[:1000]}")
    return output


def _update_lists(request: MaintenanceRequest) -> None:
    """Run apt-get update, which does not wait for the lock that the system's daily run may hold."""
    for tries_left in reversed(range(_LIST_TRIES)):
        try:
            _apt(request, "update", timeout=_FETCH_SECONDS)
            return
        except HostError:
            if not tries_left:
                raise
            time.sleep(_LIST_PAUSE)


def _changes(request: MaintenanceRequest) -> Changes:
    changes = read_simulation(_apt(request, "dist-upgrade", "--simulate", timeout=600))
    if vital := [name for name in changes.removes if _VITAL.fullmatch(name)]:
        raise HostError(
            f"the update would remove {', '.join(vital)}, so nothing was installed. "
            "`sudo apt-get --simulate dist-upgrade` shows what it would do."
        )
    return changes


def fetch(request: MaintenanceRequest, say: Say) -> UpdatesResult:
    """Download the updates while the host serves."""
    say("reading apt's lists")
    _update_lists(request)
    changes = _changes(request)
    is_due = bool(changes) or REBOOT_REQUIRED.exists() or grub.is_pinned()
    if not is_due:
        return {"changed": False, "is_due": False, "notes": ["its system is up to date"]}
    boots.refuse_staged_firmware()
    say("downloading the updates")
    _apt(request, "dist-upgrade", "--download-only", timeout=_FETCH_SECONDS)
    return {"changed": bool(changes), "is_due": True}


def install(request: MaintenanceRequest, say: Say) -> JobResult:
    """Install what was fetched. The lists are not read again, so that every host gets what its canary got."""
    # The caretaker must start no server meanwhile.
    with system.exclusive("switch"):
        if not (changes := _changes(request)):
            return {"changed": False}
        boots.hold_running_kernel()
        say(f"installing packages: {changes}")
        # With no deadline, since a dpkg that is killed can leave the host unable to boot.
        _apt(request, "dist-upgrade", timeout=None)
        REBOOT_REQUIRED.touch()
    Records().note(Event.UPDATED, request["by"], str(changes))
    return {"changed": True, "notes": [f"packages: {changes}"]}
