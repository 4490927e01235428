"""The host's memory, and whether there is enough of it for a release."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...contract.memory import memory_demand, memory_pools, memory_shortage
from ...contract.release import Release
from ...contract.units import GIB
from ..base import processes
from ..base.system import read
from . import gpus


def meminfo() -> dict[str, int]:
    """Return the lines of /proc/meminfo, in bytes."""
    rows = (line.split() for line in read("/proc/meminfo").splitlines())
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows if len(row) > 1}


def lacking(release: Release) -> str:
    """Say why the release cannot start now, or nothing."""
    cards = []
    if release["devices"] and not release["memory"]["unified"]:
        reading = gpus.cards()
        cards = reading.cards
        if reading.error:
            # Docker and the engine say more of a broken driver than a wait for memory would.
            print(f"the GPU's free memory is not checked, because nvidia-smi says: {reading.error}", flush=True)
    pools = memory_pools(release, cards, meminfo())
    needs = memory_demand(release, pools)
    for pool in pools:
        if needs[pool["uuid"]] > pool["free"]:
            on_gpus = gpus.holders() if release["devices"] else []
            return memory_shortage(needs[pool["uuid"]], pool["free"], on_gpus or processes.largest(1))
    return ""


def logged_cache(log: str) -> float | None:
    """Return the KV cache's size in GiB, as vLLM, Ollama or llama.cpp states it at its start."""
    if found := re.findall(r"Available KV cache memory: (-?[\d.]+\d) GiB", log):
        return float(found[-1])
    for pattern in (r'"kv cache" device=\S+ size="([\d.]+\d) (M|G)iB', r"llama_kv_cache: size = +([\d.]+\d) (M)iB"):
        if found := re.findall(pattern, log):
            return sum(float(number) / (1024 if unit == "M" else 1) for number, unit in found)
    return None


def compile_jobs(release: Release, total: int, cores: int) -> int:
    """Return how many kernel compilers may run. Each takes 3 to 8 GiB, and by default every core gets one."""
    spare = total * (1 - release["memory"]["share"]) if release["memory"]["unified"] else total
    return max(1, min(cores, round(spare / (16 * GIB))))


def release_page_cache(folder: Path) -> None:
    """Drop a folder's files from the page cache, which on unified memory CUDA counts as used."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
