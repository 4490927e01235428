"""The dispatcher's process: it takes connections, saves usage, and hands over to a new version with no stream cut."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ...contract.errors import HostError
from . import usage
from .dispatcher import Dispatcher

# As long as HAProxy lets an old worker finish.
_LONGEST_FAREWELL = 3600
# The variable by which a successor is told where to say that it is ready.
_READY = "SPARKFLEET_READY_FD"


def _tell_systemd(text: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(text.encode(), path.replace("@", "\0", 1) if path.startswith("@") else path)


def _start_successor() -> bool:
    """Start the program as it now is, on the same socket, and make that the unit's main process if it works."""
    ours, theirs = os.pipe()
    environment = {**os.environ, _READY: str(theirs)}
    successor = subprocess.Popen([sys.executable, "-I", *sys.argv], env=environment, pass_fds=[theirs])
    os.close(theirs)
    with open(ours, "rb") as word:
        if not word.read(1):
            print(f"the new dispatcher ended with status {successor.wait()}, so the old one goes on", flush=True)
            return False
    _tell_systemd(f"MAINPID={successor.pid}")
    return True


def _program() -> tuple[int, int] | None:
    """Identify the program's file, which an upgrade replaces."""
    with suppress(FileNotFoundError):
        found = os.stat(sys.argv[0])
        return found.st_ino, found.st_mtime_ns
    return None


class Service:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher, self.listener = dispatcher, socket.socket(fileno=0)
        self.last_trouble = ""

    def save(self, even_if_idle: bool = False) -> None:
        try:
            self.dispatcher.tally.save(even_if_idle)
            self.last_trouble = ""
        except HostError as error:
            if str(error) != self.last_trouble:
                self.last_trouble = str(error)
                print(error, flush=True)

    def accept(self) -> None:
        self.listener.settimeout(1)
        while not self.dispatcher.is_leaving:
            try:
                link = self.listener.accept()[0]
                threading.Thread(target=self.dispatcher.serve, args=(link,), daemon=True).start()
            except TimeoutError:
                continue
            except (OSError, RuntimeError) as error:
                print(f"a connection could not be taken: {error}", flush=True)
                time.sleep(0.1)

    def run(self) -> None:
        program, ends = _program(), float("inf")
        self.save(even_if_idle=True)
        threading.Thread(target=self.accept, daemon=True).start()
        if ready := os.environ.pop(_READY, ""):
            with open(int(ready), "wb") as word:
                word.write(b"1")
        while threading.active_count() > 1 and time.monotonic() < ends:
            time.sleep(usage.SAVE_SECONDS)
            self.save()
            if not self.dispatcher.is_leaving and (now := _program()) not in (program, None):
                program = now
                if _start_successor():
                    self.dispatcher.is_leaving, ends = True, time.monotonic() + _LONGEST_FAREWELL


def main(pools_socket: str, folder: str, usage_folder: str) -> None:
    """Serve the socket that systemd gives as standard input."""
    service = Service(Dispatcher(pools_socket, Path(folder), usage.Tally(Path(usage_folder))))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        service.run()
    finally:
        service.save()
