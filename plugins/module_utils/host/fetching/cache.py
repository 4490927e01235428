"""The fleet's cache: a host that fetches each image and model once, and serves its blobs to the others."""

from __future__ import annotations

import http.client
import json
import os
import re
import shutil
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.words import Say
from ..base import system
from . import blobs, registry, weights

USER, UNIT = "sparkfleet-cache", "sparkfleet-cache.service"
CONFIG = Path("/etc/sparkfleet/cache.json")
# There is no listing: a file is given only to those who know its hash.
_ROUTE = re.compile(r"/(?:v2/engine/)?(blobs|manifests)/(?:sha256:)?([0-9a-f]{64}|[0-9a-f]{40})")


class Server(ThreadingHTTPServer):
    """Serves the blobs in a folder, or passes on those of a peer. To Docker it is a registry with one image."""

    def __init__(self, address: tuple[str, int], origin: int | blobs.Source, manifest: bytes = b"") -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.origin, self.manifest = origin, manifest
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        """Without the base's look-up of the host's name, which can wait for a DNS server."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 600

    def log_message(self, *_: Any) -> None:
        pass

    def begin(self, status: int, headers: Doc) -> bool:
        """Whether a body is to follow."""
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
            ranged = {"Content-Range": f"bytes {start}-{total - 1}/{total}"} if start else {}
            if self.begin(206 if start else 200, {"Content-Length": total - start, "Accept-Ranges": "bytes", **ranged}):
                with suppress(OSError):
                    self.connection.sendfile(stream, start)

    def pass_on(self, peer: blobs.Source, name: str) -> None:
        asked = {"Range": self.headers["Range"]} if "Range" in self.headers else {}
        with peer.open({"hash": name}, asked, 60) as response:
            kept = {key: value for key, value in response.headers.items() if key.startswith(("Content-", "Accept-"))}
            if self.begin(response.status, kept):
                with suppress(OSError, http.client.HTTPException):
                    shutil.copyfileobj(response, self.wfile, blobs.BLOCK)

    def do_GET(self) -> None:
        route, origin, manifest = _ROUTE.fullmatch(self.path), self.server.origin, self.server.manifest
        try:
            if not route or (route[1] == "manifests" and not manifest):
                self.begin(200 if self.path == "/v2/" else 404, {"Content-Length": 0})
            elif route[1] == "manifests":
                kind = json.loads(manifest).get("mediaType", registry.MANIFESTS[0])
                headers = {
                    "Content-Type": kind,
                    "Content-Length": len(manifest),
                    "Docker-Content-Digest": f"sha256:{route[2]}",
                }
                self.wfile.write(manifest if self.begin(200, headers) else b"")
            elif isinstance(origin, int):
                self.send_file(origin, route[2])
            else:
                self.pass_on(origin, route[2])
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError | PermissionError) or getattr(error, "code", 0) == 404
            self.begin(404 if is_missing else 503, {"Content-Length": 0})

    do_HEAD = do_GET


@contextmanager
def as_registry(origin: Path | blobs.Source, digest: str) -> Iterator[str]:
    """A repository on loopback for the length of a pull. Docker trusts loopback, so its settings need no change."""
    content = registry.manifest(digest, *(([origin], []) if isinstance(origin, Path) else ([], [origin])))
    opened = os.open(origin, os.O_RDONLY) if isinstance(origin, Path) else origin
    with Server(("127.0.0.1", 0), opened, content) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}/engine"
        finally:
            server.shutdown()
            if isinstance(opened, int):
                os.close(opened)


def serve() -> None:
    """Root only opens the folder and the port."""
    config = system.load(CONFIG)
    if not (account := system.account(USER)):
        raise HostError(f"the user {USER} does not exist. Run site.yml.")
    system.make_folder(folder := Path(config["folder"]))
    server = Server(("::" if system.read("/proc/net/if_inet6") else "", config["port"]), os.open(folder, os.O_RDONLY))
    os.setgroups([])
    os.setgid(account[1])
    os.setuid(account[0])
    server.serve_forever()


def fill(request: Doc, say: Say) -> Doc:
    """Check each item's hashes, and fetch what is missing or damaged. Only one that a host awaits can fail the run."""
    os.environ.update(request["proxy"])
    folder, changed, notes = Path(request["data_dir"], "blobs"), False, []
    for item in request["items"]:
        try:
            if "digest" in item:
                changed |= registry.copy(item, folder, request, say)
            else:
                changed |= weights.download(item, folder, request, say)
                weights.relink({"data_dir": request["data_dir"], "weights": item})
        except HostError as error:
            if item["awaited"]:
                raise
            notes.append(f"the cache stays incomplete: {error}")
    return {"changed": changed, "notes": notes}


def with_layers(folder: Path, hashes: list[str], digests: list[str]) -> set[str]:
    """Every blob of these files and images."""
    stored = [name for digest in digests if system.sha256(folder / (name := digest.removeprefix("sha256:"))) == name]
    return {
        *hashes,
        *stored,
        *(part["hash"] for name in stored for part in registry.parts((folder / name).read_bytes())),
    }
