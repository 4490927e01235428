"""Runs sparkfleet's GPU detection and memory readings on this machine, and keeps nvidia-smi's output as test data.

From a clone: python3 -m lab.gpu_capture
It needs Python 3.10 and nvidia-smi, uses no network, and changes nothing but the one file that it writes.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TypedDict

ROOT = Path(__file__).resolve().parent.parent
# So that nothing has to be installed.
sys.path.insert(0, str(ROOT / "collections"))

from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.units import size  # noqa: E402
from ansible_collections.sparkfleet.kit.plugins.module_utils.host.probing import driver, gpus, memory  # noqa: E402

from .standins import machine  # noqa: E402

FOLDER = ROOT / "tests/gpu"
# Every query that sparkfleet makes. The last is that of the unit which lifts a power cap.
QUERIES = (gpus.CARDS_QUERY, gpus.LOADS_QUERY, gpus.HOLDERS_QUERY, "--query-gpu=index,power.default_limit")
# Where the stand-in plays this very card, these have to be equal and not merely alike.
_FIXED_FIELDS = ("memory.total", "clocks.max.sm", "power.default_limit")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class Answer(TypedDict):
    status: int
    output: str


class Capture(TypedDict):
    format: int
    # From the kernel, so that a test has something to hold nvidia-smi's answers against.
    pci: list[str]
    loaded_driver: str
    system_memory: int
    # By query.
    answers: dict[str, Answer]


def without_uuids(outputs: list[str]) -> list[str]:
    """Replace each UUID by a number in its shape, the same one in all the outputs."""
    numbers: dict[str, int] = {}

    def stand_for(match: re.Match[str]) -> str:
        return f"00000000-0000-0000-0000-{numbers.setdefault(match[0].lower(), len(numbers)):012}"

    return [_UUID.sub(stand_for, output) for output in outputs]


def capture() -> Capture:
    """Ask nvidia-smi what sparkfleet asks it. No query has a serial number or a process's name in its answer."""
    statuses, outputs = zip(*map(gpus.ask, QUERIES), strict=True)
    answers = {
        query: Answer(status=status, output=output)
        for query, status, output in zip(QUERIES, statuses, without_uuids(list(outputs)), strict=True)
    }
    total = memory.meminfo()["MemTotal"]
    return Capture(
        format=1, pci=gpus.pci_ids(), loaded_driver=gpus.loaded_driver(), system_memory=total, answers=answers
    )


def readings() -> list[str]:
    """Describe the machine as an inspection finds it."""
    unread: list[str] = []
    kernel, meminfo = os.uname().release, memory.meminfo()
    found = driver.facts(kernel, unread)
    lines = [f"PCI ids: {' '.join(gpus.pci_ids()) or 'none, so sparkfleet would take this host for cpu'}"]
    for card in found["cards"]:
        own = "no memory figures, as with unified memory"
        if card["total"]:
            own = f"{size(card['free'] or 0)} of {size(card['total'])} free"
        clock = f"{card['mhz']} of {card['max_mhz']} MHz"
        lines.append(
            f"GPU {card['index']}: {card['name']}, driver {card['driver']}, {own}, {card['celsius']} C, {clock}"
        )
    lines.append(f"System memory: {size(meminfo['MemAvailable'])} of {size(meminfo['MemTotal'])} available")
    held = size(sum(holder["bytes"] for holder in found["holders"]))
    lines.append(f"Processes on the GPU: {len(found['holders'])}, with {held}")
    lines.append(f"Module of the kernel {kernel}: {found['modules'].get(kernel, 'unknown') or 'none'}")
    lines.append(f"CDI specs that match the driver: {sum(found['cdi'].values())} of {len(found['cdi'])}")
    return lines + [f"warning: {problem}" for problem in unread]


def lay_out_stand_in(root: Path, kind: str, version: str) -> None:
    """Write the files from which the stand-in programs answer when LAB_ROOT is `root`."""
    _, processor, card, figures, _ = machine.MACHINES[kind]
    texts = {
        "sys/module/nvidia/version": version,
        "usr/lib/lab-nvidia/module": version,
        "run/lab/uname": f"{machine.KERNEL} {processor}",
        "run/lab/cards": machine.card_line(card, version, figures),
        "run/lab/apps": f"4321, {machine.UUID}, 30000",
    }
    for path, text in texts.items():
        machine.write(str(root / path), text)


def _stand_in_answers(kind: str, version: str) -> dict[str, Answer]:
    answers = {}
    with tempfile.TemporaryDirectory() as root:
        lay_out_stand_in(Path(root), kind, version)
        for query in QUERIES:
            argv = ["sh", str(machine.HERE / "gpu/nvidia-smi"), query, gpus.FORMAT]
            done = subprocess.run(argv, env={**os.environ, "LAB_ROOT": root}, capture_output=True, text=True)
            answers[query] = Answer(status=done.returncode, output=done.stdout.strip())
    return answers


def _shape(cell: str) -> str:
    if re.fullmatch(r"\d+", cell):
        return "whole number"
    if re.fullmatch(r"\d+\.\d+", cell):
        return "decimal"
    return cell if cell.startswith("[") else "text"


def _compare(query: str, real: Answer, played: Answer, is_same_card: bool) -> list[str]:
    if real["status"] != played["status"]:
        return [f"{query} exits {real['status']} here, and {played['status']} in the stand-in"]
    fields, found = query.partition("=")[2].split(","), []
    for line in real["output"].splitlines():
        cells = line.split(", ")
        if len(cells) != len(fields):
            found.append(f"{query} prints a line that the stand-in has none like: {line}")
            continue
        for field, cell, other in zip(fields, cells, played["output"].split(", "), strict=True):
            must_be_equal = is_same_card and field in _FIXED_FIELDS
            if field != "driver_version" and (_shape(cell) != _shape(other) or (must_be_equal and cell != other)):
                found.append(f"{field} is {cell} here, and {other} in the stand-in")
    return found


def differences(taken: Capture) -> tuple[str, list[str]]:
    """Name the stand-in machine that is nearest to a capture, and say where it answers otherwise."""
    card = gpus.parse_cards(taken["answers"][gpus.CARDS_QUERY]["output"])[0]
    kind = "rtx-5090" if card["total"] else "dgx-spark"
    is_same_card = machine.MACHINES[kind][2] == card["name"]
    played = _stand_in_answers(kind, card["driver"])
    found = [
        each for query in QUERIES for each in _compare(query, taken["answers"][query], played[query], is_same_card)
    ]
    return kind, list(dict.fromkeys(found))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m lab.gpu_capture", description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where to save; by default where the tests look")
    folder = parser.parse_args().folder
    reading = gpus.cards()
    if not reading.cards:
        print(f"There is no working GPU here, so nothing was saved. {reading.error}", file=sys.stderr)
        return 1
    taken, card = capture(), reading.cards[0]
    path = folder / (re.sub(r"[^a-z0-9.]+", "-", f"{card['name']} {card['driver']}".lower()) + ".json")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(taken, indent=1) + "\n")
    print("\n".join(readings()))
    kind, found = differences(taken)
    print(f"\nThe stand-in {kind} (lab/standins/machine.py, gpu/nvidia-smi) differs in {len(found)} places.")
    for line in found:
        print(f"  {line}")
    if not taken["answers"][gpus.HOLDERS_QUERY]["output"]:
        print("No process holds the GPU, so that list was not compared. Run this again while a model is loaded.")
    print(f"\nSaved {path}. Run `make unit` with it, and commit it.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
