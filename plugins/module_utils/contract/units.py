"""Sizes and times, as records and reports write them."""

import time
from pathlib import Path

GIB = 1 << 30
TIME_FORMAT = "%Y-%m-%d %H:%M:%S UTC"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def size(count: float) -> str:
    return f"{count / GIB:.1f} GiB" if count >= GIB else f"{count / (1 << 20):.0f} MiB"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def now() -> str:
    return time.strftime(TIME_FORMAT, time.gmtime())


def boot_id() -> str:
    """Name this boot of this machine. The name is empty on a system other than Linux."""
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else ""
