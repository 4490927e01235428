"""Takes a host through a reboot. A new kernel is tried once, and kept only after the servers have passed on it."""

from __future__ import annotations

import time
from pathlib import Path

from ...contract.errors import HostError
from ...contract.jobs import JobResult
from ...contract.maintenance import Boot, BootResult, MaintenanceRequest
from ...contract.state import Event
from ...contract.units import boot_id
from ...contract.words import Say
from ..base import system
from ..base.records import Records
from ..probing import driver, gpus, machine
from ..serving import upkeep
from . import grub

EFI = Path("/boot/efi/EFI")
# For the driver to load and the services to start.
SETTLE_SECONDS = 30


def running_kernel() -> str:
    return machine.operating_system()["kernel"]


def refuse_staged_firmware() -> None:
    """Raise if the next boot would write firmware: an interruption of that cannot be undone."""
    if capsules := [*EFI.glob("UpdateCapsule/*"), *EFI.glob("*/fw/*.cap")]:
        raise HostError(
            f"a reboot would write the firmware in {capsules[0]}, and sparkfleet never touches firmware. "
            "Reboot this host yourself, or delete that file to cancel the update."
        )


def hold_running_kernel() -> None:
    """Keep the running kernel as GRUB's default, unless the owner has chosen one."""
    menu = grub.read()
    if menu and menu.default is menu.newest and (entry := menu.entry_of(running_kernel())):
        grub.pin(entry)


def _require_module(kernel: str) -> None:
    if driver.module(kernel):
        return
    held = f" GRUB stays on {running_kernel()}, also after a power cut." if grub.is_pinned() else ""
    raise HostError(
        f"the kernel {kernel} has no NVIDIA module, so it was not booted.{held} "
        "`sparkfleet doctor` names the package that it lacks. Install that, and run `sparkfleet reboot`."
    )


def prepare(request: MaintenanceRequest, _: Say) -> BootResult:
    """Find the kernel that is to boot, refuse one that would lose the GPU, and have GRUB try a new one once."""
    refuse_staged_firmware()
    running, menu = running_kernel(), grub.read()
    if not menu:
        if request["has_gpu"]:
            _require_module(driver.newest_kernel(running))
        warning = "GRUB does not start this host, so a new kernel cannot be tried once: it stays if it fails"
        warnings = [warning] if driver.newest_kernel(running) != running else []
        return {"changed": False, "boot": Boot(kernel="", leaves=boot_id()), "warnings": warnings}
    kernel = (menu.newest if grub.is_pinned() else menu.default).kernel
    if not kernel:
        raise HostError(f"GRUB would start {menu.default.path[-1].title}, which is not Linux. Change GRUB_DEFAULT.")
    if kernel != running:
        hold_running_kernel()
    if request["has_gpu"]:
        _require_module(kernel)
    warnings = []
    if kernel != running and grub.is_pinned():
        grub.boot_once(menu.entry_of(kernel) or menu.newest)
    elif kernel != running:
        warnings.append(f"GRUB is set to start {kernel}, so that kernel is not only tried: it stays if it fails")
    return {"changed": True, "boot": Boot(kernel=kernel, leaves=boot_id()), "warnings": warnings}


def _missing(request: MaintenanceRequest) -> str:
    """Say what the host still lacks after its boot, if anything."""
    if request["has_gpu"] and not (reading := gpus.cards()).cards:
        return f"the GPU does not work, and nvidia-smi says: {reading.error}"
    down = [unit for unit, state in system.unit_states(request["units"]).items() if not state["active"]]
    return f"{down[0]} has not started. Read `journalctl -b -u {down[0]}`" if down else ""


def confirm(request: MaintenanceRequest, say: Say) -> JobResult:
    """Raise unless the host has booted the kernel that was meant, and has its GPU and its services."""
    boot, running = request["boot"], running_kernel()
    if not boot or boot["leaves"] == boot_id():
        raise HostError("it did not reboot")
    if grub.is_pinned():
        grub.forget_once()
    if boot["kernel"] not in ("", running):
        raise HostError(
            f"it was to boot the kernel {boot['kernel']}, and came back with {running}. "
            "That kernel may have crashed: read `journalctl -k -b -1`"
        )
    deadline = time.monotonic() + SETTLE_SECONDS
    while missing := _missing(request):
        if time.monotonic() > deadline:
            raise HostError(f"on the kernel {running}, {missing}")
        say("waiting for its GPU and its services")
        time.sleep(1)
    return {"changed": False}


def keep(request: MaintenanceRequest, _: Say) -> JobResult:
    """Let GRUB start the newest kernel again, now that it has passed."""
    grub.unpin()
    Records().note(Event.REBOOTED, request["by"], f"kernel {running_kernel()}")
    return {"changed": True, "notes": [f"rebooted, and runs the kernel {running_kernel()}"]}


def give_up(request: MaintenanceRequest, say: Say) -> JobResult:
    """Prepare to leave a kernel that is on trial and has failed. The result is changed if a reboot is to follow."""
    menu = grub.read()
    if not (menu and grub.is_pinned()):
        return {"changed": False}
    grub.forget_once()
    earlier, running = menu.default.kernel, running_kernel()
    if earlier == running:
        return {"changed": False}
    if request["has_gpu"] and not driver.module(earlier):
        return {"changed": False, "warnings": [f"it stays on {running}, as {earlier} no longer has an NVIDIA module"]}
    upkeep.pause(request, say)
    note = f"it was rebooted into its earlier kernel {earlier}, which stays GRUB's default. Updated packages stay too"
    return {"changed": True, "notes": [note]}
