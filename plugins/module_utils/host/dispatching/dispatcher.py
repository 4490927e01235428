"""Answers the requests that a gateway's HAProxy hands over. They all take this one way, whatever their size."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import unquote

from ...contract.access import MAX_BODY
from ...contract.dispatch import MODEL_ROUTES, NO_MODEL, PAGE, no_counts
from . import questions, wire
from .bodies import TOO_LARGE, Budget, Upload
from .directory import Allowances, Key, Published
from .forwarding import Errand
from .metering import Meter, StreamMeter
from .overview import Overview
from .pools import Pools, Reply
from .usage import Tally
from .waking import Waker
from .wire import ClientLeft, Connection, Head, Refusal

_PATHS = {f"/v1/{route}" for route in MODEL_ROUTES}
# Their replies have no count of tokens, or not from every engine.
_WITHOUT_TOKENS = ("/v1/messages/count_tokens", "/v1/audio/")
_LINGER_SECONDS = 2
_PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class Dispatcher:
    """What all requests share."""

    def __init__(self, pools_socket: str, folder: Path, tally: Tally) -> None:
        self.folder, self.tally = folder, tally
        self.published, self.pools = Published(folder), Pools(pools_socket, folder)
        self.allowances, self.budget = Allowances(tally), Budget()
        self.waker, self.overview = Waker(self.pools), Overview(self.pools, tally)
        # Set when a newer dispatcher has taken over, so that HAProxy lets go of this one's connections.
        self.is_leaving = False

    def serve(self, link: socket.socket) -> None:
        """Answer one connection's requests. If either side breaks off, HAProxy logs that and tells the client."""
        with closing(client := Connection(link)), suppress(OSError, ClientLeft):
            while Exchange(self, client, client.read_head()).run():
                pass


class Exchange:
    """One request and its reply."""

    def __init__(self, shared: Dispatcher, client: Connection, request: Head) -> None:
        self.shared, self.client, self.request = shared, client, request
        self.method, self.path, self.version = request.start.split(" ")
        self.directory = shared.published.now()
        self.has_unread_body = request.is_chunked or bool(request.length)
        self.is_last = shared.is_leaving or self.version != "HTTP/1.1" or request.headers.get("connection") == "close"
        # For HAProxy's log, and for the client. They hold only names that sparkfleet knows.
        self.labels: dict[str, str] = {}
        self.counts = no_counts()

    def _head(self, status: str, lines: list[str], headers: Mapping[str, object]) -> bytes:
        self.is_last |= self.has_unread_body or self.shared.is_leaving
        ending = {"connection": "close"} if self.is_last else {}
        return wire.head(f"HTTP/1.1 {status}", lines, {**self.labels, **headers, **ending})

    def _reply(self, status: int, text: str, headers: Mapping[str, str] = _PRIVATE) -> None:
        body = text.encode()
        head = self._head(
            f"{status} ", [], {"content-type": "application/json", **headers, "content-length": len(body)}
        )
        self.client.link.sendall(head if self.method == "HEAD" else head + body)

    def _linger(self) -> None:
        """Let HAProxy read the reply to a body that it is still sending. It would take a closed socket for a fault."""
        deadline = time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < deadline and self.client.link.recv(wire.PIECE):
            pass

    def _relay(self, reply: Reply, meter: Meter) -> None:
        """Pass a reply on as it comes."""
        length = None if isinstance(meter, StreamMeter) else reply.head.length
        in_chunks = length is None and self.version == "HTTP/1.1"
        framing: dict[str, object] = {"transfer-encoding": "chunked"} if in_chunks else {}
        if length is not None:
            framing["content-length"] = length
        waiting = self._head(reply.head.start[9:], reply.head.to_pass_on(), framing)
        send = self.client.link.sendall
        if not reply.connection.unread:
            send(waiting)
            waiting = b""
        for piece in reply.connection.reply_body(reply.head):
            data = meter.feed(piece)
            if ready := waiting + (wire.chunk(data) if in_chunks and data else data):
                send(ready)
                waiting = b""
        rest = meter.rest()
        if in_chunks:
            rest = (wire.chunk(rest) if rest else b"") + wire.chunk(b"")
        if waiting or rest:
            send(waiting + rest)

    def _relay_and_count(self, reply: Reply, hides_usage: bool) -> None:
        is_stream = reply.head.headers.get("content-type", "").startswith("text/event-stream")
        meter, is_whole = StreamMeter(hides_usage) if is_stream else Meter(), False
        try:
            self._relay(reply, meter)
            is_whole = True
        except OSError:
            self.client.require_listener()
            self.counts["errors"] = 1
            raise
        finally:
            reply.connection.close()
            self.counts["input_tokens"], self.counts["output_tokens"] = meter.input_tokens, meter.output_tokens
            self.counts["cached_tokens"] = meter.cached_tokens
            if reply.head.status >= 400:
                self.counts["errors"] = 1
            elif not self.path.startswith(_WITHOUT_TOKENS):
                self.counts["uncounted"] = int(not (meter.output_tokens or (is_whole and meter.input_tokens)))

    def _admit(self, key: Key) -> None:
        """Raise if the request's head already speaks against it."""
        self.shared.allowances.take(key)
        if (self.request.length or 0) > MAX_BODY:
            raise Refusal(413, TOO_LARGE)
        if self.request.headers.get("content-encoding", "identity").lower() != "identity":
            raise Refusal(400, "The body is compressed. Send plain JSON, with no Content-Encoding.")
        if "expect" in self.request.headers:
            self.client.link.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _obtain(self, key: Key) -> tuple[Reply, bool]:
        """Get a model's reply, and say whether it has a count to hide. The body is let go when the reply begins."""
        upload = Upload(self.client, key.name, None if self.request.is_chunked else self.request.length or 0)
        with self.shared.budget.body(upload) as body:
            self.has_unread_body = False
            question = questions.read(body, self.path, self.request.headers.get("content-type", ""))
            if question.model in self.directory.names:
                self.labels["x-sparkfleet-model"] = question.model
            self.directory.require(key, question.model)
            errand = Errand(self.shared.pools, self.shared.waker, self.client, self.request, key.digest, question)
            reply = errand.run(self.directory.choices(question.model))
        self.labels["x-sparkfleet-model"] = errand.model
        if reply.replica:
            self.labels["x-sparkfleet-replica"] = reply.replica
        return reply, bool(question.ask_for_usage)

    def _forward(self, key: Key) -> None:
        self.counts["requests"] = 1
        try:
            self._admit(key)
            self._relay_and_count(*self._obtain(key))
        except Refusal:
            self.counts["errors"] = 1
            raise
        finally:
            model = self.directory.offer(self.labels.get("x-sparkfleet-model", NO_MODEL))["model"]
            self.shared.tally.add(key.name, model, self.counts)

    def _document(self, key: Key) -> object:
        """Return the answer to a GET that needs a key, or None if there is no such route."""
        overview, (route, _, name) = self.shared.overview, self.path.partition("/v1/models/")
        if self.path == "/fleet.json":
            return overview.page(self.directory, key, self.request.headers.get("x-base-url", ""))
        if self.path in ("/v1/models", "/v1/models/"):
            return {"object": "list", "data": [overview.described(self.directory, each) for each in key.models]}
        if route:
            return None
        self.directory.require(key, unquote(name))
        return overview.described(self.directory, unquote(name))

    def _answer(self) -> None:
        reads = self.method in ("GET", "HEAD")
        if reads and self.path == "/":
            page = (self.shared.folder / PAGE).read_text("utf-8")
            return self._reply(
                200, page, {**_PRIVATE, "content-type": "text/html; charset=utf-8", "x-frame-options": "DENY"}
            )
        if reads and self.path == "/health":
            if not self.shared.overview.can_serve(self.directory):
                raise Refusal(503, "No model is serving.")
            return self._reply(200, '{"status": "ok"}')
        key = self.directory.key(self.request.headers.get("x-sparkfleet-key", ""))
        self.labels["x-sparkfleet-key-name"] = key.name
        if self.method == "POST" and self.path in _PATHS:
            return self._forward(key)
        if not (reads and (document := self._document(key))):
            raise Refusal(404, "There is no such route. The base URL ends in /v1.")
        return self._reply(200, json.dumps(document))

    def run(self) -> bool:
        """Answer the request, and say whether its connection can take another."""
        try:
            self._answer()
        except Refusal as refusal:
            self._reply(refusal.status, refusal.body, refusal.headers)
        if self.has_unread_body:
            self._linger()
        return not self.is_last
