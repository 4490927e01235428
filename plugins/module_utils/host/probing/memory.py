"""How much memory a release needs, and whether the host has it. The planner uses this too."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...contract.legacy import Doc
from ...contract.memory import memory_demand, memory_pools, memory_shortage
from ...contract.units import GIB
from ..base import processes
from ..base.system import read
from . import gpus


def meminfo() -> dict[str, int]:
    rows = (line.split() for line in read("/proc/meminfo").splitlines())
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows if len(row) > 1}


def lacking(release: Doc) -> str:
    """Why the release cannot start now, or nothing."""
    discrete = release["devices"] and not release["memory"]["unified"]
    drawn_on = memory_pools(release, gpus.cards()[0] if discrete else [], meminfo())
    needs = memory_demand(release, drawn_on)
    for pool in drawn_on:
        if needs[pool["uuid"]] > pool["free"]:
            holders = (gpus.holders() if release["devices"] else []) or processes.largest(1)
            return memory_shortage(needs[pool["uuid"]], pool["free"], holders)
    return ""


def logged_cache(log: str) -> float | None:
    """The KV cache's size in GiB, as vLLM, Ollama or llama.cpp states it at its start."""
    if found := re.findall(r"Available KV cache memory: (-?[\d.]+\d) GiB", log):
        return float(found[-1])
    for pattern in (r'"kv cache" device=\S+ size="([\d.]+\d) (M|G)iB', r"llama_kv_cache: size = +([\d.]+\d) (M)iB"):
        if found := re.findall(pattern, log):
            return sum(float(number) / (1024 if unit == "M" else 1) for number, unit in found)
    return None


def compile_jobs(release: Doc, total: int, cores: int) -> int:
    """Kernel compilers take 3 to 8 GiB each, and by default one starts for every core."""
    spare = total * (1 - release["memory"]["share"]) if release["memory"]["unified"] else total
    return max(1, min(cores, round(spare / (16 * GIB))))


def release_page_cache(folder: Path) -> None:
    """On unified memory CUDA counts cached files as used. This drops only the given files from the cache."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
