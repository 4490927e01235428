"""Facts about NVIDIA's driver."""

from __future__ import annotations

import re
from pathlib import Path

from ...contract.errors import HostError
from ...contract.facts import Driver, KernelModule
from ...contract.memory import Holder
from ..base.system import attempt
from . import gpus

# Debian's own packages rename the module.
MODULE_NAMES = ("nvidia", "nvidia-current", "nvidia-current-open")
_SECURE_BOOT = Path("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")


def module(kernel: str) -> KernelModule | None:
    """Return a kernel's NVIDIA module, or None if it has none. Raise HostError if modinfo cannot tell."""
    for name in MODULE_NAMES:
        status, output = attempt("modinfo", "-k", kernel, name)
        if status == 0:
            fields = {key: value.strip() for key, _, value in (line.partition(":") for line in output.splitlines())}
            is_open = "MIT" in fields.get("license", "")
            return KernelModule(version=fields.get("version", ""), signer=fields.get("signer", ""), open=is_open)
        if status != 1:
            raise HostError(output)
    return None


def newest_kernel(running: str) -> str:
    kernels = [path.name.removeprefix("vmlinuz-") for path in Path("/boot").glob("vmlinuz-*")]
    return max(kernels or [running], key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def _holders(unread: list[str]) -> list[Holder]:
    status, output = gpus.ask(gpus.HOLDERS_QUERY)
    if status:
        unread.append(f"it is unknown which processes hold the GPU, because nvidia-smi says: {output}")
    return gpus.parse_holders(output)


def facts(running: str, unread: list[str]) -> Driver:
    """Describe the driver under the running kernel, and add to `unread` what could not be found out."""
    reading, newest = gpus.cards(), newest_kernel(running)
    modules = {}
    for kernel in sorted({running, newest}):
        try:
            modules[kernel] = module(kernel)
        except HostError as error:
            unread.append(f"the NVIDIA module of the kernel {kernel} could not be looked up: {error}")
    cards = reading.cards
    return Driver(
        cards=cards,
        error=reading.error,
        fault=reading.fault,
        holders=_holders(unread) if cards else [],
        loaded=gpus.loaded_driver(),
        nouveau=Path("/sys/module/nouveau").exists(),
        modules=modules,
        newest_kernel=newest,
        secure_boot=_SECURE_BOOT.exists() and _SECURE_BOOT.read_bytes()[-1:] == b"\1",
        run_installer=Path("/usr/bin/nvidia-uninstall").exists(),
        awaits_reboot=Path("/run/sparkfleet-reboot-needed").exists(),
        # A spec names the driver's libraries by version.
        cdi={path: bool(cards) and cards[0]["driver"] in text for path, text in gpus.cdi_specs().items()},
    )
