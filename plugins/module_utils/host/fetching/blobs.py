"""A folder of files that are named by their hashes, and how it is filled: from the host, the fleet, or upstream.

A file is a document with `path`, `size` and `hash`.
"""

from __future__ import annotations

import hashlib
import http.client
import os
import shutil
import socket
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.units import size
from ...contract.words import Say
from ..base import system

TRIES = 4
BLOCK = 1 << 20


def fingerprint(path: Path) -> list[int] | None:
    try:
        return [path.stat().st_size, path.stat().st_mtime_ns]
    except OSError:
        return None


def matches(path: Path, file: Doc) -> bool:
    """Files are named by their SHA-256, but for the hub's small ones, which have Git's SHA-1."""
    if not path.is_file() or path.stat().st_size != file["size"]:
        return False
    digest = hashlib.sha256() if len(file["hash"]) == 64 else hashlib.sha1(b"blob %d\0" % file["size"])
    with path.open("rb") as stream:
        while block := stream.read(BLOCK):
            digest.update(block)
    return digest.hexdigest() == file["hash"]


class TokenStaysHome(urllib.request.HTTPRedirectHandler):
    """Hubs and registries redirect both to themselves and to storage that must not see the token."""

    def redirect_request(self, req: urllib.request.Request, *args: Any, **kwargs: Any) -> urllib.request.Request | None:
        follow = super().redirect_request(req, *args, **kwargs)
        if follow and urlsplit(follow.full_url)[:2] != urlsplit(req.full_url)[:2]:
            follow.remove_header("Authorization")
        return follow


@dataclass
class Source:
    name: str
    # Takes a file, further headers and a timeout, and returns the response.
    open: Callable[[Doc, dict[str, str], float], Any]
    # What to say if it wants another login.
    refusal: str = ""


def peer(url: str) -> Source:
    def open_blob(file: Doc, headers: dict[str, str], timeout: float) -> Any:
        request = urllib.request.Request(f"{url}/blobs/{file['hash']}", headers=headers)
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=timeout)

    return Source(f"the fleet's cache at {url}", open_blob)


def nearest_peer(urls: list[str]) -> list[Source]:
    """The first of the cache's addresses that answers, if any does."""
    for url in urls:
        try:
            socket.create_connection((urlsplit(url).hostname, urlsplit(url).port or 80), 2).close()
        except OSError:
            continue
        return [peer(url)]
    return []


@dataclass
class Fetch:
    folder: Path
    title: str
    sources: list[Source]
    # Places on this host that may have a file.
    copies: Callable[[Doc], list[Path]]
    stall_seconds: float
    say: Say
    cancelled: threading.Event = field(default_factory=threading.Event)

    def blob(self, file: Doc, suffix: str = "") -> Path:
        return self.folder / (file["hash"] + suffix)

    def have(self, file: Doc) -> int:
        return next((mark[0] for suffix in ("", ".part") if (mark := fingerprint(self.blob(file, suffix)))), 0)

    def adopt(self, file: Doc) -> bool:
        """Use a copy that is on the host. A hard link takes no room, and outlives the user's own copy."""
        if matches(self.blob(file), file):
            return True
        self.blob(file).unlink(missing_ok=True)
        if not (source := next((path.resolve() for path in self.copies(file) if matches(path, file)), None)):
            return False
        try:
            os.link(source, self.blob(file))
        except OSError:
            system.require_space(self.folder, file["size"], f"Copying {source}")
            shutil.copyfile(source, self.blob(file, ".part"))
            self.blob(file, ".part").replace(self.blob(file))
        return True

    def transfer(self, file: Doc, source: Source) -> None:
        start = self.have(file)
        headers = {"User-Agent": "sparkfleet", **({"Range": f"bytes={start}-"} if start else {})}
        with (
            source.open(file, headers, self.stall_seconds) as response,
            self.blob(file, ".part").open("ab" if response.status == 206 else "wb", buffering=0) as stream,
        ):
            while not self.cancelled.is_set() and stream.tell() <= file["size"] and (block := response.read1(BLOCK)):
                stream.write(block)
            os.fsync(stream.fileno())

    def try_source(self, file: Doc, source: Source) -> str:
        """For as long as tries get further than any before. Returns what went wrong."""
        partial, failures, furthest, problem = self.blob(file, ".part"), 0, self.have(file), "cancelled"
        partial.touch()
        while failures < TRIES and not self.cancelled.wait(failures):
            try:
                problem = "the connection closed early"
                if self.have(file) < file["size"]:
                    self.transfer(file, source)
            except urllib.error.HTTPError as error:
                problem = f"it answered {error.code}"
                if error.code in (401, 403, 404):
                    return f"{problem}. {source.refusal if error.code != 404 else ''}".rstrip(". ")
            except TimeoutError:
                problem = f"no progress for {self.stall_seconds:g} s"
            except (OSError, http.client.HTTPException) as error:
                problem = str(getattr(error, "reason", error))
            if self.have(file) == file["size"] and matches(partial, file):
                partial.replace(self.blob(file))
                return ""
            if self.have(file) >= file["size"]:
                problem, furthest = "its hash was wrong", file["size"]
                partial.write_bytes(b"")
            failures = 0 if self.have(file) > furthest else failures + 1
            furthest = max(furthest, self.have(file))
        return problem

    def fetch(self, file: Doc) -> None:
        problems = []
        for source in self.sources:
            if not (problem := self.try_source(file, source)):
                return
            problems.append(f"from {source.name}: {problem}")
        raise HostError(f"could not download {file['path']} {'; nor '.join(problems)}. A new run resumes.")

    def run(self, files: list[Doc]) -> bool:
        """Whether any had to be downloaded."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.say(f"{self.title}: looking for copies on the host")
        files = [file for file in {file["hash"]: file for file in files}.values() if not self.adopt(file)]
        total, before, began = sum(file["size"] for file in files), sum(map(self.have, files)), time.monotonic()
        system.require_space(self.folder, total - before, self.title)
        with ThreadPoolExecutor(4) as pool:
            pending = {pool.submit(self.fetch, file) for file in files}
            try:
                while pending:
                    got = sum(map(self.have, files))
                    rate = size(max(got - before, 0) / max(time.monotonic() - began, 1))
                    self.say(f"{self.title}: {size(got)} of {size(total)}, {rate}/s")
                    done, pending = wait(pending, timeout=1, return_when=FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            finally:
                self.cancelled.set()
        return bool(files)


def bundled(request: Doc, file: Doc) -> list[Path]:
    return [Path(request["bundle"], "blobs", file["hash"])] if request.get("bundle") else []
