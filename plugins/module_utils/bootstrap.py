"""The __main__ of sparkfleet-host. Once installed, root unpacks it under /run, so that Python keeps its bytecode.

From the zip file, each start would compile all that it imports, which takes longer than most calls.
"""

from __future__ import annotations

import contextlib
import gc
import hashlib
import importlib
import io
import os
import sys

CODE = "/run/sparkfleet-code"


def _unpack(program: bytes, folder: str) -> None:
    """Put the program's files in a folder that appears whole, and remove those of other versions."""
    import shutil
    import tempfile
    import zipfile

    os.makedirs(CODE, 0o700, exist_ok=True)
    for name in os.listdir(CODE):
        if not name.startswith(".") and name != os.path.basename(folder):
            shutil.rmtree(f"{CODE}/{name}", ignore_errors=True)
    partial = tempfile.mkdtemp(prefix=".", dir=CODE)
    try:
        zipfile.ZipFile(io.BytesIO(program)).extractall(partial)
        os.rename(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def start() -> int:
    with open(sys.argv[0], "rb") as file:
        program = file.read()
    version = hashlib.sha256(program).hexdigest()
    folder = f"{CODE}/{version[:16]}"
    if os.geteuid() == 0 and os.path.dirname(sys.argv[0]) == "/usr/local/bin":
        if not os.path.isdir(folder):
            # Another process was first, or /run takes no writes. The zip file then serves, only more slowly.
            with contextlib.suppress(OSError):
                _unpack(program, folder)
        sys.path.insert(0, folder)
    status = int(importlib.import_module("sparkfleet_host.host.main").main(version))
    gc.freeze()  # the controller waits for the exit, which would first search for garbage
    return status


if __name__ == "__main__":
    raise SystemExit(start())
