"""Runs patches in a container of their image, as the community's launchers run mods, and sees what each changes."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ...contract import paths
from ...contract.errors import HostError
from ...contract.fetching import Patch
from ...contract.release import Release
from ...download.blobs import BLOCK
from ..base import containers, system

MODS = "/workspace/mods"
# As long as sparkrun gives each.
PATCH_SECONDS = 3600
# Without a first line that names its shell, a mod expects bash.
_RUN = "if command -v bash >/dev/null; then exec bash -c ./run.sh; fi; ./run.sh"
# These do not go into the image. A server's own compile cache is mounted over /root/.cache.
_SCRATCH = re.compile(r"/(tmp|var/tmp|run|root/\.cache)(/|$)")
# A patch that fails leaves these too, so they do not show that it has worked.
_TRACES = re.compile(r"^/var/log/|^/root/\.wget-hsts$|\.(pyc|orig|rej)$")


class Refused(HostError):
    """The patch is at fault, so that another try would fail too."""


class Content(NamedTuple):
    """What a file is, apart from its time."""

    mode: int
    owner: tuple[int, int]
    # A hash, or a link's target.
    text: str


class Outcome(NamedTuple):
    changed: list[str]
    # Hunks that `patch` could not apply.
    rejected: list[str]
    used_network: bool


def _content(root: Path, path: str) -> Content | None:
    file = root / path.lstrip("/")
    try:
        found = file.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    digest = hashlib.sha256(os.readlink(file).encode(errors="replace") if stat.S_ISLNK(found.st_mode) else b"")
    if stat.S_ISREG(found.st_mode):
        with file.open("rb") as stream:
            while block := stream.read(BLOCK):
                digest.update(block)
    return Content(found.st_mode, (found.st_uid, found.st_gid), digest.hexdigest())


@contextmanager
def _idle(release: Release, name: str, env: dict[str, str]) -> Iterator[Path]:
    """Keep a container of the release's image running, and give its process's folder in /proc."""
    system.attempt("docker", "rm", "--force", name)
    with tempfile.TemporaryDirectory(dir=paths.RUN) as scratch:
        status, output = system.attempt(*containers.idle_command(release, name, env, Path(scratch)), timeout=600)
        try:
            if status or not (found := containers.ask(f"/containers/{name}/json")):
                raise HostError(f"its image could not be started with /bin/sh, to be patched: {output[-400:]}")
            yield Path("/proc", str(found["State"]["Pid"]))
        finally:
            system.attempt("docker", "rm", "--force", name)


class Workshop:
    """The container that is patched, beside an untouched twin. Files that Docker adds for the GPU are in both."""

    NAME, TWIN = "sparkfleet.patching", "sparkfleet.unpatched"

    def __init__(self, process: Path, twin: Path) -> None:
        self.process, self.root, self.original = process, process / "root", twin / "root"
        # Every path that Docker has listed as touched, as it was at the last look.
        self.seen: dict[str, Content | None] = {}

    def _look(self) -> list[str]:
        """List the paths whose content has changed since the last look."""
        listed = system.run("docker", "diff", self.NAME, timeout=PATCH_SECONDS).splitlines()
        touched = {line[2:] for line in listed if not _SCRATCH.match(line[2:])}
        now = {path: _content(self.root, path) for path in touched | set(self.seen)}
        before = {path: self.seen[path] if path in self.seen else _content(self.original, path) for path in now}
        self.seen = now
        return sorted(path for path in now if now[path] != before[path])

    def _packets_sent(self) -> int:
        rows = [line.split() for line in system.read(self.process / "net/snmp").splitlines() if line.startswith("Ip:")]
        return int(rows[1][rows[0].index("OutRequests")])

    def _copy_in(self, patch: Patch) -> str:
        folder = f"{MODS}/{patch['name']}"
        with tempfile.TemporaryDirectory(dir=paths.RUN) as scratch:
            os.chmod(scratch, 0o755)
            for name, file in patch["files"].items():
                (path := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(base64.b64decode(file["content"]))
                path.chmod(0o755 if file["is_executable"] else 0o644)
            system.run("docker", "exec", self.NAME, "mkdir", "-p", folder)
            system.run("docker", "cp", f"{scratch}/.", f"{self.NAME}:{folder}")
        return folder

    def apply(self, patch: Patch) -> Outcome:
        """Run a patch. Raises if it fails, or if it changes nothing."""
        folder, name = self._copy_in(patch), patch["name"]
        self._look()
        sent = self._packets_sent()
        command = ["docker", "exec", "--workdir", folder, self.NAME, "/bin/sh", "-c", _RUN]
        status, output = system.attempt(*command, timeout=PATCH_SECONDS)
        said = f"It said: {' '.join(output.split())[-600:]}" if output else "It said nothing."
        if status:
            raise Refused(f"the patch {name} exited with status {status}. {said}")
        files = [path for path in self._look() if not (self.root / path.lstrip("/")).is_dir()]
        changed = [path for path in files if not (_TRACES.search(path) or path.startswith(f"{folder}/"))]
        if not changed:
            raise Refused(f"the patch {name} changed no file. If this image does not need it, remove it. {said}")
        return Outcome(changed, [path for path in files if path.endswith(".rej")], self._packets_sent() > sent)

    def differences(self) -> set[str]:
        """List the paths that differ from the image's, with the folders above them."""
        found = {path for path, content in self.seen.items() if content != _content(self.original, path)}
        # What was in a folder that is gone goes with it.
        found = {path for path in found if (self.root / path.lstrip("/")).parent.is_dir()}
        return found | {str(folder) for path in found for folder in Path(path).parents if folder.name}


@contextmanager
def workshop(release: Release, proxy: dict[str, str]) -> Iterator[Workshop]:
    """Start the release's image with its variables, GPUs and weights, and with no secret."""
    found = containers.image(containers.tag(release["image"]["digest"])) or {}
    env = {**proxy, **release["env"], "WORKSPACE_DIR": found.get("Config", {}).get("WorkingDir") or "/"}
    with _idle(release, Workshop.NAME, env) as process, _idle(release, Workshop.TWIN, env) as twin:
        yield Workshop(process, twin)
