"""The fleet's cache: a host that fetches each image and model once, and serves its blobs to the others."""

from __future__ import annotations

import json
import os
import re
import shutil
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import cast

from ...contract.errors import HostError
from ...contract.fetching import CACHE_CONFIG, CACHE_USER, CacheConfig, FillRequest, Pinned
from ...contract.jobs import JobResult
from ...contract.words import Say
from ...download import blobs, image, model, registry
from ...download.sources import NETWORK_ERRORS, Reporter, Source, by_hash, describe, status_of
from ..base import system
from . import layout

PEER_SECONDS = 60
# There is no listing: a file is given only to those who know its hash.
_ROUTE = re.compile(r"/(?:v2/engine/)?(blobs|manifests)/(?:sha256:)?([0-9a-f]{64}|[0-9a-f]{40})")


class Server(ThreadingHTTPServer):
    """Serves the blobs in an open folder, or passes on those of a peer. To Docker it is a registry with one image."""

    def __init__(self, address: tuple[str, int], origin: int | Source, manifest: bytes = b"") -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.origin, self.manifest = origin, manifest
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        """Bind without the base's look-up of the host's name, which can wait for a DNS server."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 600
    # containerd tries TLS first, and goes on to HTTP only if the reply to its greeting begins with a status line.
    default_request_version = "HTTP/1.0"

    def log_message(self, *_: object) -> None:
        pass

    def handle(self) -> None:
        """Answer a request. One that starts as a TLS greeting is refused at once, as it may hold no line's end."""
        if self.connection.recv(1, socket.MSG_PEEK) != b"\x16":
            return super().handle()
        self.connection.recv(1 << 16)
        self.wfile.write(b"HTTP/1.0 400 Bad Request\r\nContent-Length: 0\r\n\r\n")

    def begin(self, status: int, headers: Mapping[str, str | int]) -> bool:
        """Send the reply's head, and tell whether a body is to follow."""
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        return self.command == "GET"

    def send_file(self, folder: int, name: str) -> None:
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb") as stream:
            total = os.fstat(stream.fileno()).st_size
            asked = re.fullmatch(r"bytes=(\d{1,18})-", self.headers.get("Range", ""))
            start = int(asked[1]) if asked and int(asked[1]) < total else 0
            headers = {"Content-Length": str(total - start), "Accept-Ranges": "bytes"}
            if start:
                headers["Content-Range"] = f"bytes {start}-{total - 1}/{total}"
            if self.begin(206 if start else 200, headers):
                with suppress(OSError):  # the client sees that the body is short
                    self.connection.sendfile(stream, start)

    def pass_on(self, peer: Source, name: str) -> None:
        asked = {"Range": self.headers["Range"]} if "Range" in self.headers else {}
        with peer.open(by_hash(name), asked, PEER_SECONDS) as response:
            kept = {key: value for key, value in response.headers.items() if key.startswith(("Content-", "Accept-"))}
            if self.begin(response.status, kept):
                with suppress(*NETWORK_ERRORS):  # the client sees that the body is short
                    shutil.copyfileobj(response, self.wfile, blobs.BLOCK)

    def send_manifest(self, name: str) -> None:
        manifest = self.server.manifest
        headers = {
            "Content-Type": json.loads(manifest).get("mediaType", registry.MANIFESTS[0]),
            "Content-Length": len(manifest),
            "Docker-Content-Digest": f"sha256:{name}",
        }
        if self.begin(200, headers):
            self.wfile.write(manifest)

    def do_GET(self) -> None:
        route, origin = _ROUTE.fullmatch(self.path), self.server.origin
        try:
            if not route or (route[1] == "manifests" and not self.server.manifest):
                self.begin(200 if self.path == "/v2/" else 404, {"Content-Length": 0})
            elif route[1] == "manifests":
                self.send_manifest(route[2])
            elif isinstance(origin, int):
                self.send_file(origin, route[2])
            else:
                self.pass_on(origin, route[2])
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError | PermissionError) or status_of(error) == 404
            self.begin(404 if is_missing else 503, {"Content-Length": 0})

    do_HEAD = do_GET


def manifest_at(origin: Path | Source, digest: str) -> bytes:
    if isinstance(origin, Path):
        content = image.stored_manifest(origin, digest) or b""
    else:
        try:
            with origin.open(by_hash(digest.removeprefix("sha256:")), {}, PEER_SECONDS) as response:
                content = response.read(registry.MAX_DOCUMENT)
        except NETWORK_ERRORS as error:
            raise HostError("it lacks the image" if status_of(error) == 404 else describe(error, origin)) from None
    if not image.is_named(content, digest):
        raise HostError("its copy of the manifest is damaged")
    return content


@contextmanager
def as_registry(origin: Path | Source, digest: str) -> Iterator[str]:
    """Serve an image on loopback, and give its repository. Docker trusts loopback, so its settings need no change."""
    manifest = manifest_at(origin, digest)
    opened = os.open(origin, os.O_RDONLY) if isinstance(origin, Path) else origin
    with Server(("127.0.0.1", 0), opened, manifest) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}/engine"
        finally:
            server.shutdown()
            if isinstance(opened, int):
                os.close(opened)


def serve() -> None:
    """Serve the blobs to the fleet."""
    config = cast(CacheConfig, system.load(CACHE_CONFIG))
    if not (account := system.account(CACHE_USER)):
        raise HostError(f"the user {CACHE_USER} does not exist. Run site.yml.")
    serve_as(account, Path(config["folder"]), config["port"])


def serve_as(account: tuple[int, int], folder: Path, port: int) -> None:
    """Serve a folder of blobs as this user and group. Root only opens the folder and the port."""
    system.make_folder(folder)
    everywhere = "::" if system.read("/proc/net/if_inet6") else ""
    server = Server((everywhere, port), os.open(folder, os.O_RDONLY))
    os.setgroups([])
    os.setgid(account[1])
    os.setuid(account[0])
    server.serve_forever()


def fill(request: FillRequest, say: Say) -> JobResult:
    """Check each item's hashes, and fetch what is missing or damaged. Only one that a host awaits can fail the run."""
    os.environ.update(request["proxy"])
    folder, changed, reporter = Path(request["data_dir"], "blobs"), False, Reporter(say)
    for item in request["items"]:
        try:
            if "digest" in item:
                changed |= image.copy(item, folder, request, reporter)
            else:
                changed |= model.copy(item, folder, request, reporter)
                layout.relink(request["data_dir"], item)
        except HostError as error:
            if item["awaited"]:
                raise
            reporter.warnings.append(f"the cache stays incomplete: {error}")
    return JobResult(changed=changed, warnings=reporter.warnings)


def blobs_of(pinned: Pinned, folder: Path) -> set[str]:
    """Name every blob of the pinned files, and of those pinned images that the folder has."""
    names = set(pinned["hashes"])
    for digest in pinned["digests"]:
        if manifest := image.stored_manifest(folder, digest):
            names.add(digest.removeprefix("sha256:"))
            names.update(part["hash"] for part in image.parts(manifest))
    return names
