"""Runs engines in Docker: the real host, behind the Launcher interface."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from ... import webhook
from ...contract.memory import holder_label
from ...contract.release import Release, group_of
from ...endpoint.client import Endpoint
from ..base import containers, system
from ..base.platform import Process, Stopped
from ..fetching import layout
from ..probing import gpus, memory
from . import link, ollama
from .linux import Linux


def _raise_stopped(_signal: int, _frame: FrameType | None) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Stopped


def _host_settings(release: Release) -> tuple[dict[str, str], list[str]]:
    """Return the environment and Docker's options that depend on this host, and so are no part of the release."""
    if group_of(release):
        return link.engine_settings()
    if release["engine"] == "ollama":
        return {}, ollama.lay_out(release)
    return {}, []


class LinuxLauncher(Linux):
    def is_staged(self, release: Release) -> bool:
        return bool(containers.image(containers.tag(release["image"]["digest"]))) and layout.present(release)

    def make_room(self, release: Release) -> None:
        name = f"sparkfleet-{release['slug']}"
        if containers.ask(f"/containers/{name}/json"):
            # If this fails, so does the start, with Docker's own word for why.
            system.attempt("docker", "rm", "--force", name)
        if release["memory"]["unified"]:
            for folder in (Path(release["data_dir"]) / "weights", containers.weights_folder(release)):
                memory.release_page_cache(folder)

    def obstacle(self, release: Release) -> str:
        if containers.ask("/version") is None:
            return "Docker does not answer"
        if release["devices"] and not gpus.cdi_specs():
            return "there is no CDI spec for the GPU"
        if holder := self.port_holder(release["port"]):
            return f"port {release['port']} is held by {holder_label(holder)}"
        shortage = memory.lacking(release)
        return f"it {shortage}" if shortage else ""

    def launch(self, release: Release, env: dict[str, str], scratch: Path) -> Process:
        jobs = memory.compile_jobs(release, memory.meminfo()["MemTotal"], os.cpu_count() or 1)
        defaults, options = _host_settings(release)
        whole = {**defaults, "MAX_JOBS": str(jobs), **env}
        return subprocess.Popen(containers.serve_command(release, whole, scratch, options))

    def load(self, release: Release, endpoint: Endpoint) -> None:
        if release["engine"] == "ollama":
            ollama.load(release, endpoint)

    def end(self, release: Release, engine: Process, grace: float) -> None:
        # The unit removes a container that outlives this.
        system.attempt("docker", "stop", "-t", f"{grace:.0f}", f"sparkfleet-{release['slug']}", timeout=None)
        engine.terminate()
        engine.wait()

    def background(self, work: Callable[[], None]) -> None:
        threading.Thread(target=work, daemon=True).start()

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        signal.signal(signal.SIGTERM, _raise_stopped)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def post(self, url: str, document: Mapping[str, str], proxy: dict[str, str]) -> str:
        os.environ.update(proxy)
        return webhook.post(url, document)

    def log(self, text: str) -> None:
        print(f"sparkfleet: {text}", flush=True)


LAUNCHER = LinuxLauncher()
