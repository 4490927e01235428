"""A folder of files that are named by their hashes, and how it is filled: from the host, the fleet, or upstream."""

from __future__ import annotations

import hashlib
import os
import shutil
import threading
import time
import urllib.error
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .. import disk
from ..contract.errors import HostError
from ..contract.release import File
from ..contract.units import size
from .sources import NETWORK_ERRORS, Reporter, Source, describe, wait_asked

TRIES = 4
BLOCK = 1 << 20
# In all, for a server that asks for a pause. The hub's limits start afresh every five minutes.
PATIENCE_SECONDS = 15 * 60
# For one that limits requests and does not say for how long.
USUAL_PAUSE_SECONDS = 60


def matches(path: Path, file: File) -> bool:
    """Check a file against its hash. That is its SHA-256, but for the hub's small files, which have Git's SHA-1."""
    if not path.is_file() or path.stat().st_size != file["size"]:
        return False
    digest = hashlib.sha256() if len(file["hash"]) == 64 else hashlib.sha1(b"blob %d\0" % file["size"])
    with path.open("rb") as stream:
        while block := stream.read(BLOCK):
            digest.update(block)
    return digest.hexdigest() == file["hash"]


def bundle_problem(bundle: str, name: str) -> str:
    """Say why the bundle did not give the file with this hash."""
    if not Path(bundle, "blobs").is_dir():
        return f"there is no bundle at {bundle} (sparkfleet_bundle)"
    if Path(bundle, "blobs", name).exists():
        return f"the copy in the bundle {bundle} is damaged"
    return f"the bundle {bundle} lacks it: run `sparkfleet bundle` again"


@dataclass
class Setback:
    """How one try at a file failed."""

    problem: str
    # Whether another try at the same source would fail alike.
    is_final: bool = False
    # Seconds for which the server wants to be left alone.
    pause: float | None = None


def _setback(error: urllib.error.HTTPError, source: Source) -> Setback:
    pause = wait_asked(error.headers) if error.code in (429, 503) else None
    if pause is None and error.code == 429:
        pause = USUAL_PAUSE_SECONDS
    return Setback(describe(error, source), is_final=error.code in (401, 403, 404), pause=pause)


@dataclass
class Fetch:
    """Brings the files of one image or model into the folder."""

    folder: Path
    title: str
    sources: list[Source]
    stall_seconds: float
    reporter: Reporter
    # Places on this host that may have a file.
    copies: Callable[[File], list[Path]] = lambda _: []
    bundle: str | None = None
    # Why sources that would have come first are not among these.
    passed_over: list[str] = field(default_factory=list)
    cancelled: threading.Event = field(default_factory=threading.Event)
    paused_until: float = 0

    def blob(self, file: File, suffix: str = "") -> Path:
        return self.folder / (file["hash"] + suffix)

    def have(self, file: File) -> int:
        """Count the bytes of a file that are here, whole or in part."""
        # In this order, since another thread may rename the part meanwhile.
        for path in (self.blob(file, ".part"), self.blob(file)):
            with suppress(FileNotFoundError):
                return path.stat().st_size
        return 0

    def adopt(self, file: File) -> bool:
        """Use a copy that is on the host. A hard link takes no room, and outlives the user's own copy."""
        if matches(self.blob(file), file):
            return True
        self.blob(file).unlink(missing_ok=True)
        bundled = [Path(self.bundle, "blobs", file["hash"])] if self.bundle else []
        copy = next((path.resolve() for path in self.copies(file) + bundled if matches(path, file)), None)
        if not copy:
            return False
        try:
            os.link(copy, self.blob(file))
        except OSError:  # it is on another disk
            disk.require_space(self.folder, file["size"], f"Copying {copy}")
            shutil.copyfile(copy, self.blob(file, ".part"))
            self.blob(file, ".part").replace(self.blob(file))
        return True

    def transfer(self, file: File, source: Source) -> None:
        """Append what the partial file lacks. There is always a range: the hub refuses very large files without."""
        headers = {"User-Agent": "sparkfleet", "Range": f"bytes={self.have(file)}-"}
        with (
            source.open(file, headers, self.stall_seconds) as response,
            self.blob(file, ".part").open("ab" if response.status == 206 else "wb", buffering=0) as stream,
        ):
            while not self.cancelled.is_set() and stream.tell() <= file["size"] and (block := response.read1(BLOCK)):
                stream.write(block)
            os.fsync(stream.fileno())

    def try_once(self, file: File, source: Source) -> Setback:
        """Make one request, and say what went wrong if the file is not whole after it."""
        try:
            if self.have(file) < file["size"]:
                self.transfer(file, source)
        except urllib.error.HTTPError as error:
            return _setback(error, source)
        except TimeoutError:
            return Setback(f"no progress for {self.stall_seconds:g} s")
        except NETWORK_ERRORS as error:
            return Setback(describe(error, source))
        return Setback("the connection closed early")

    def pause(self, seconds: float) -> None:
        self.paused_until = max(self.paused_until, time.monotonic() + seconds)
        self.cancelled.wait(seconds)

    def try_source(self, file: File, source: Source) -> str:
        """Try for as long as tries get further than any before. Returns what went wrong, or nothing."""
        partial, furthest = self.blob(file, ".part"), self.have(file)
        setback, failures, paused = Setback("cancelled"), 0, 0.0
        partial.touch()
        while failures < TRIES and not setback.is_final and not self.cancelled.wait(failures):
            setback = self.try_once(file, source)
            if self.have(file) == file["size"] and matches(partial, file):
                partial.replace(self.blob(file))
                return ""
            if setback.pause is not None:
                seconds = max(setback.pause, 1)
                paused += seconds
                if paused > PATIENCE_SECONDS:
                    return f"{setback.problem}, and asks for a further wait of {seconds:.0f} s"
                self.pause(seconds)
                continue
            if self.have(file) >= file["size"]:
                setback, furthest = Setback("its hash was wrong"), file["size"]
                partial.write_bytes(b"")
            failures = 0 if self.have(file) > furthest else failures + 1
            furthest = max(furthest, self.have(file))
        return setback.problem

    def fetch(self, file: File) -> None:
        problems = list(self.passed_over)
        if self.bundle:
            problems.insert(0, bundle_problem(self.bundle, file["hash"]))
        for source in self.sources:
            if not (problem := self.try_source(file, source)):
                self.reporter.fell_back(f"files of {self.title}", source.name, problems)
                return
            problems.append(f"{source.name} failed: {problem}")
        raise HostError(f"could not download {file['path']}: {'; '.join(problems)}. A new run resumes.")

    def _progress(self, got: int, total: int, rate: float) -> str:
        line = f"{self.title}: {size(got)} of {size(total)}"
        if (seconds := self.paused_until - time.monotonic()) > 0:
            return f"{line}, waiting {seconds:.0f} s as the server asks"
        return f"{line}, {size(rate)}/s"

    def run(self, files: list[File]) -> bool:
        """Bring in the files, and tell whether any had to be downloaded."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.reporter.say(f"{self.title}: looking for copies on the host")
        distinct = {file["hash"]: file for file in files}
        missing = [file for file in distinct.values() if not self.adopt(file)]
        total, before, began = sum(file["size"] for file in missing), sum(map(self.have, missing)), time.monotonic()
        disk.require_space(self.folder, total - before, self.title)
        with ThreadPoolExecutor(4) as pool:
            pending = {pool.submit(self.fetch, file) for file in missing}
            try:
                while pending:
                    got = sum(map(self.have, missing))
                    rate = max(got - before, 0) / max(time.monotonic() - began, 1)
                    self.reporter.say(self._progress(got, total, rate))
                    done, pending = wait(pending, timeout=1, return_when=FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            finally:
                self.cancelled.set()
        return bool(missing)
