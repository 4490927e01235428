"""NVIDIA devices, from the PCI bus (which needs no driver) and from nvidia-smi."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ...contract.facts import DriverFault
from ...contract.memory import Card, Holder
from ..base import processes
from ..base.system import attempt, read

CARDS_QUERY = (
    "--query-gpu=index,uuid,name,driver_version,memory.total,memory.free,temperature.gpu,clocks.sm,clocks.max.sm"
)
LOADS_QUERY = "--query-gpu=index,utilization.gpu,power.draw"
HOLDERS_QUERY = "--query-compute-apps=pid,gpu_uuid,used_memory"
FORMAT = "--format=csv,noheader,nounits"
CDI_FOLDERS = ("/var/run/cdi", "/etc/cdi")
_MIB = 1 << 20
# By nvidia-smi's exit status. 18 is NVML_ERROR_LIB_RM_VERSION_MISMATCH.
_FAULTS = {18: DriverFault.MISMATCH, 127: DriverFault.NO_PROGRAM}


class Reading(NamedTuple):
    """The cards that the driver runs, or why there are none."""

    cards: list[Card]
    error: str = ""
    fault: DriverFault = DriverFault.NONE


def pci_ids(bus: Path = Path("/sys/bus/pci/devices")) -> list[str]:
    """Return the device ids of NVIDIA's display controllers. A GB10's bridges and a card's audio do not count."""
    return [
        read(device / "device").removeprefix("0x")
        for device in sorted(bus.glob("*"))
        if read(device / "vendor") == "0x10de" and read(device / "class").startswith("0x03")
    ]


def ask(query: str) -> tuple[int, str]:
    """Return nvidia-smi's exit status and output for one of the queries above."""
    return attempt("nvidia-smi", query, FORMAT, timeout=30)


def _number(text: str, unit: int = 1) -> int | None:
    """Read a figure. It is None for [N/A] and [Not Supported], which is all that a GB10 says of its memory."""
    try:
        return int(float(text.split()[0]) * unit)
    except (ValueError, IndexError, OverflowError):
        return None


def _rows(output: str) -> list[list[str]]:
    """Return the lines that begin with a number, as cells. nvidia-smi mixes warnings in with them."""
    rows = ([cell.strip() for cell in line.split(",")] for line in output.splitlines())
    return [row for row in rows if row[0].isdecimal()]


def parse_cards(output: str) -> list[Card]:
    return [
        Card(
            index=int(row[0]),
            uuid=row[1],
            name=", ".join(row[2:-6]),
            driver=row[-6],
            total=_number(row[-5], _MIB),
            free=_number(row[-4], _MIB),
            celsius=_number(row[-3]),
            mhz=_number(row[-2]),
            max_mhz=_number(row[-1]),
        )
        for row in _rows(output)
        if len(row) >= 9
    ]


def parse_loads(output: str) -> dict[int, tuple[int | None, int | None]]:
    return {int(row[0]): (_number(row[1]), _number(row[2])) for row in _rows(output) if len(row) == 3}


def parse_holders(output: str) -> list[Holder]:
    found = []
    for row in _rows(output):
        if len(row) == 3:
            holder: Holder = processes.describe(int(row[0]))
            holder["uuid"], holder["bytes"] = row[1], _number(row[2], _MIB) or 0
            found.append(holder)
    return found


def cards() -> Reading:
    status, output = ask(CARDS_QUERY)
    if status == 0 and (found := parse_cards(output)):
        return Reading(found)
    return Reading([], output or "No devices were found", _FAULTS.get(status, DriverFault.OTHER))


def loads() -> dict[int, tuple[int | None, int | None]]:
    """Return each card's utilization in percent, and its power in watts. A card that does not say is left out."""
    return parse_loads(ask(LOADS_QUERY)[1])


def holders() -> list[Holder]:
    """Return the processes on the GPUs, for a message that does without them if nvidia-smi does not say."""
    return parse_holders(ask(HOLDERS_QUERY)[1])


def loaded_driver() -> str:
    return read("/sys/module/nvidia/version")


def cdi_specs() -> dict[str, str]:
    """Return the text of each CDI spec for NVIDIA's GPUs, by its path."""
    texts = {str(path): read(path) for folder in CDI_FOLDERS for path in sorted(Path(folder).glob("*"))}
    return {path: text for path, text in texts.items() if "nvidia.com/gpu" in text}
