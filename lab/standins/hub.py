"""A model hub that serves folders through the routes that the Hugging Face clients use.

Repositories named `gated` need the token below. A large file is refused to a request with no range, as the real hub
does with very large ones, unless the control folder has a file `lenient`. A file `fault` there, holding `stall`, `cut`
or `corrupt`, spoils the next large download; `limit SECONDS` refuses them for so long, as a rate limit does. Every
download is noted in `requests.log`, and whatever is posted in `webhook.log`.
"""

import hashlib
import json
import math
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

TOKEN = "hf_labOnlyToken0123456789"
LARGE = 1 << 20
ROUTE = re.compile(r"/(?:api/models/)?([\w.-]+/[\w.-]+)/(revision|tree|resolve)/([^/]+)/?(.*)")


def write_listing(folder: Path) -> None:
    files = []
    for path in sorted(folder.rglob("[!.]*")):
        if path.is_file():
            data = path.read_bytes()
            entry: Any = {"type": "file", "path": str(path.relative_to(folder)), "size": len(data)}
            entry["oid"] = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            if len(data) > LARGE:
                entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 134}
            files.append(entry)
    commit = hashlib.sha1(json.dumps(files).encode()).hexdigest()
    (folder / ".listing.json").write_text(json.dumps({"commit": commit, "files": files}))


class Hub(ThreadingHTTPServer):
    def __init__(self, address: tuple[str, int], root: Path, control: Path) -> None:
        super().__init__(address, Handler)
        self.root, self.control = root, control
        self.limited_until = 0.0


class Handler(BaseHTTPRequestHandler):
    server: Hub

    def log_message(self, *_: Any) -> None:
        pass

    def reply(self, status: int, document: Any, error: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if error:
            self.send_header("X-Error-Code", error)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def do_GET(self) -> None:
        match = ROUTE.fullmatch(unquote(urlsplit(self.path).path))
        if not match or not (self.server.root / match[1] / ".listing.json").exists():
            return self.reply(404, {"error": "Repository not found"}, "RepoNotFound")
        repository, route, revision, name = match.groups()
        listing = json.loads((self.server.root / repository / ".listing.json").read_text())
        if repository.endswith("/gated") and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(401, {"error": "Access is restricted"}, "GatedRepo")
        if revision not in ("main", listing["commit"]):
            return self.reply(404, {"error": "Revision not found"}, "RevisionNotFound")
        if route == "revision":
            return self.reply(200, {"id": repository, "sha": listing["commit"]})
        if route == "tree":
            return self.reply(200, listing["files"])
        if name not in [entry["path"] for entry in listing["files"]]:
            return self.reply(404, {"error": "Entry not found"}, "EntryNotFound")
        return self.send_file(self.server.root / repository / name)

    def do_POST(self) -> None:
        with (self.server.control / "webhook.log").open("ab") as log:
            log.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        self.reply(200, {})

    def refuses(self) -> bool:
        """Answer a request for a large file with an error, if the hub would."""
        order = self.server.control / "fault"
        if order.exists() and (limit := re.match(r"limit (\d+)", order.read_text())):
            order.unlink()
            self.server.limited_until = time.monotonic() + int(limit[1])
        if (seconds := self.server.limited_until - time.monotonic()) > 0:
            self.send_response(429)
            self.send_header("RateLimit", f'"resolvers";r=0;t={math.ceil(seconds)}')
        elif "Range" not in self.headers and not (self.server.control / "lenient").exists():
            self.send_response(400)
        else:
            return False
        self.end_headers()
        return True

    def send_file(self, path: Path) -> None:
        if head := re.fullmatch(r"bytes=0-(\d+)", self.headers.get("Range", "")):
            # The controller reads a model's geometry, which is no download.
            self.send_response(206)
            self.end_headers()
            with path.open("rb") as stream:
                self.wfile.write(stream.read(int(head[1]) + 1))
            return
        whole = path.read_bytes()
        if len(whole) > LARGE and self.refuses():
            return
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        with (self.server.control / "requests.log").open("a") as log:
            print(path.name, start, file=log)
        fault, order = "", self.server.control / "fault"
        if len(whole) > LARGE and order.exists():
            fault = order.read_text().strip()
            order.unlink()
        data = whole[start:]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if fault == "corrupt":
            data = data[::-1]
        self.wfile.write(data[: len(data) // 2] if fault in ("stall", "cut") else data)
        if fault == "stall":
            time.sleep(60)


if __name__ == "__main__":
    Hub(("", 8080), Path(sys.argv[1]), Path(sys.argv[2])).serve_forever()
