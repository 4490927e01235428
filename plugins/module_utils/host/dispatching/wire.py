"""HTTP/1.1 between the dispatcher and its own HAProxy, which has already refused whatever is malformed.

The standard library's classes take longer to parse one head than a whole request may take here.
"""

from __future__ import annotations

import json
import select
import socket
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

PIECE = 1 << 16
# Each open stream holds a buffer of this size while it waits.
SMALL_PIECE = 1 << 13
# How soon a reader notices that the one for whom it reads has gone.
_PATIENCE = struct.pack("ll", 0, 500_000)
_FRAMING = ("content-length", "transfer-encoding", "connection", "expect")
_KINDS = {
    400: ("invalid_request_error", "invalid_body"),
    401: ("authentication_error", "invalid_api_key"),
    403: ("permission_error", "model_not_allowed"),
    404: ("invalid_request_error", "not_found"),
    408: ("invalid_request_error", "request_timeout"),
    413: ("invalid_request_error", "request_too_large"),
    429: ("rate_limit_error", "rate_limit_exceeded"),
    502: ("server_error", "bad_gateway"),
    503: ("server_error", "unavailable"),
}


class ClientLeft(Exception):
    """Nobody waits for the reply any more."""


class Refusal(Exception):
    """An error of the gateway's own. Its message never quotes the request."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None, code: str = "") -> None:
        super().__init__(message)
        kind, usual_code = _KINDS[status]
        self.status, self.headers = status, headers or {}
        self.body = json.dumps({"error": {"message": message, "type": kind, "param": None, "code": code or usual_code}})


@dataclass
class Head:
    """A message's first line, and its headers. HAProxy has put their names in lower case."""

    start: str
    lines: list[str]
    headers: dict[str, str]

    @classmethod
    def parse(cls, data: bytes) -> Head:
        start, *lines = data.decode("utf-8", "surrogateescape").split("\r\n")
        pairs = (line.partition(":") for line in lines)
        return cls(start, lines, {name: value.strip() for name, _, value in pairs})

    @property
    def status(self) -> int:
        return int(self.start[9:12])

    @property
    def is_chunked(self) -> bool:
        return "transfer-encoding" in self.headers

    @property
    def length(self) -> int | None:
        """The body's length, if it is stated."""
        return int(self.headers["content-length"]) if "content-length" in self.headers else None

    def to_pass_on(self) -> list[str]:
        """List the headers that are about neither this connection nor the way through the gateway."""
        return [line for line in self.lines if not line.startswith(_FRAMING) and not line.startswith("x-sparkfleet-")]


def head(start: str, lines: list[str], headers: Mapping[str, object]) -> bytes:
    everything = [start, *lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(everything).encode("utf-8", "surrogateescape")


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


class Connection:
    def __init__(self, link: socket.socket, on_silence: Callable[[], None] = lambda: None) -> None:
        """Wrap a socket. While a read waits, `on_silence` is called twice a second, and may raise to end it."""
        # The kernel's own timeout costs no further call for each token, as Python's would.
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _PATIENCE)
        self.link, self.on_silence, self.unread = link, on_silence, b""

    @classmethod
    def to(cls, path: str, on_silence: Callable[[], None]) -> Connection:
        link = socket.socket(socket.AF_UNIX)
        try:
            link.connect(path)
        except OSError:
            link.close()
            raise
        return cls(link, on_silence)

    def close(self) -> None:
        self.link.close()

    def require_listener(self) -> None:
        """Raise if the other end has hung up."""
        watched = select.poll()
        watched.register(self.link, select.POLLRDHUP)
        if watched.poll(0):
            raise ClientLeft

    def _receive(self, most: int = SMALL_PIECE) -> bytes:
        """Return the next bytes, or none at the end."""
        if self.unread:
            data, self.unread = self.unread[:most], self.unread[most:]
            return data
        while True:
            try:
                return self.link.recv(most)
            except BlockingIOError:
                self.on_silence()

    def _more(self, most: int = SMALL_PIECE) -> bytes:
        if not (data := self._receive(most)):
            raise ConnectionResetError
        return data

    def read_head(self) -> Head:
        data = self._more()
        while b"\r\n\r\n" not in data:
            data += self._more()
        text, _, self.unread = data.partition(b"\r\n\r\n")
        return Head.parse(text)

    def exactly(self, count: int) -> Iterator[bytes]:
        """Yield a body of known length as it arrives."""
        while count:
            piece = self._more(min(count, 4 * PIECE))
            count -= len(piece)
            yield piece

    def chunks(self) -> Iterator[bytes]:
        """Yield a chunked body as it arrives, in one piece for each read."""
        # The bytes that the current chunk still has, and the start of a line that is not yet whole.
        left, data = 0, b""
        while True:
            data, at, parts = data + self._more(), 0, []
            while True:
                if left:
                    parts.append(part := data[at : at + left])
                    at, left = at + len(part), left - len(part)
                # A size stands after the line break that ends the chunk before it.
                if left or (line_end := data.find(b"\r\n", at + 1)) < 0:
                    break
                if not (left := int(data[at:line_end], 16)):
                    if data.find(b"\r\n\r\n", line_end) < 0:
                        break
                    yield b"".join(parts)
                    return
                at = line_end + 2
            data = data[at:]
            if parts:
                yield b"".join(parts)

    def reply_body(self, reply: Head) -> Iterator[bytes]:
        if reply.is_chunked:
            return self.chunks()
        if reply.length is not None:
            return self.exactly(reply.length)
        return iter(self._receive, b"")
