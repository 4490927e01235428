"""NVIDIA devices, from the PCI bus (which needs no driver) and from nvidia-smi."""

from __future__ import annotations

from pathlib import Path

from ...contract.legacy import Doc
from ..base import processes
from ..base.system import attempt, read

_FIELDS = "index,uuid,name,driver_version,memory.total,memory.free,temperature.gpu,clocks.sm,clocks.max.sm"
CDI_FOLDERS = ("/var/run/cdi", "/etc/cdi")
_MIB = 1 << 20


def pci_ids(bus: Path = Path("/sys/bus/pci/devices")) -> list[str]:
    """Device ids of display controllers. A GB10's bridges and a card's audio are NVIDIA's too."""
    return [
        read(device / "device").removeprefix("0x")
        for device in sorted(bus.glob("*"))
        if read(device / "vendor") == "0x10de" and read(device / "class").startswith("0x03")
    ]


def _number(text: str, unit: int = 1) -> int | None:
    """None for [N/A] and [Not Supported], which is all that a GB10 says of its memory."""
    try:
        return int(float(text.split()[0]) * unit)
    except (ValueError, IndexError):
        return None


def _rows(output: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split(",")] for line in output.splitlines()]


def parse_cards(output: str) -> list[Doc]:
    return [
        {
            "index": int(row[0]),
            "uuid": row[1],
            "name": ", ".join(row[2:-6]),
            "driver": row[-6],
            "total": _number(row[-5], _MIB),
            "free": _number(row[-4], _MIB),
            "celsius": _number(row[-3]),
            "mhz": _number(row[-2]),
            "max_mhz": _number(row[-1]),
        }
        for row in _rows(output)
        if len(row) >= 9 and row[0].isdecimal()
    ]


def cards() -> tuple[list[Doc], str]:
    """The cards that the driver runs, or why there are none."""
    status, output = attempt("nvidia-smi", f"--query-gpu={_FIELDS}", "--format=csv,noheader,nounits", timeout=30)
    found = parse_cards(output) if status == 0 else []
    return found, "" if found else output or "No devices were found"


def loads() -> dict[int, tuple[int | None, int | None]]:
    """Each card's utilization in percent, and its power in watts."""
    query = "--query-gpu=index,utilization.gpu,power.draw"
    rows = _rows(attempt("nvidia-smi", query, "--format=csv,noheader,nounits", timeout=30)[1])
    return {int(row[0]): (_number(row[1]), _number(row[2])) for row in rows if len(row) == 3 and row[0].isdecimal()}


def holders() -> list[Doc]:
    _, output = attempt("nvidia-smi", "--query-compute-apps=pid,gpu_uuid,used_memory", "--format=csv,noheader,nounits")
    return [
        {**processes.describe(int(row[0])), "uuid": row[1], "bytes": _number(row[2], _MIB) or 0}
        for row in _rows(output)
        if len(row) == 3 and row[0].isdecimal()
    ]


def loaded_driver() -> str:
    return read("/sys/module/nvidia/version")


def cdi_specs() -> dict[str, str]:
    texts = {str(path): read(path) for folder in CDI_FOLDERS for path in sorted(Path(folder).glob("*"))}
    return {path: text for path, text in texts.items() if "nvidia.com/gpu" in text}
