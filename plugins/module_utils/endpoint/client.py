"""A small client for OpenAI-compatible servers that notices how a reply arrives, not only what it says."""

from __future__ import annotations

import functools
import http.client
import json
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypedDict
from urllib.parse import urlsplit

from ..contract.words import FreeForm

MAX_BYTES = 16 << 20
_BOUNDARY = "sparkfleet-form-boundary"


@functools.cache
def _tls() -> ssl.SSLContext:
    """Read the system's certificates, once: that takes longer than many a first token."""
    return ssl.create_default_context()


class Fault(Exception):
    """The server did something wrong, as the text says. `status` is that of its reply, if it gave one."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class ToolCall(TypedDict):
    id: str
    name: str
    # JSON text.
    arguments: str


@dataclass
class Reply:
    """What a server answered, and when each piece arrived, in seconds from the request."""

    model: str = ""
    content: str = ""
    reasoning: str = ""
    finish: str = ""
    calls: dict[int, ToolCall] = field(default_factory=dict)
    usage: FreeForm = field(default_factory=dict)
    arrivals: list[float] = field(default_factory=list)
    finished: float = 0
    # Characters in each piece of output.
    lengths: list[int] = field(default_factory=list)

    def add(self, document: FreeForm) -> bool:
        """Take in a whole reply or one event of a stream. True if it held any output."""
        if document.get("error"):
            raise Fault(f"the server sent an error: {json.dumps(document['error'])[:300]}")
        self.model = document.get("model") or self.model
        self.usage = document.get("usage") or self.usage
        part = self._take_choice((document.get("choices") or [{}])[0])
        content = part.get("content") or ""
        reasoning = part.get("reasoning") or part.get("reasoning_content") or ""
        self.content += content
        self.reasoning += reasoning
        self._add_calls(part.get("tool_calls") or [])
        if has_output := bool(content or reasoning or part.get("tool_calls")):
            self.lengths.append(len(content) + len(reasoning))
        return has_output

    def _take_choice(self, choice: FreeForm) -> FreeForm:
        """Note how a choice ended, and return its output in the form of a chat message."""
        self.finish = choice.get("finish_reason") or self.finish
        return choice.get("delta") or choice.get("message") or {"content": choice.get("text")}

    def _add_calls(self, pieces: list[FreeForm]) -> None:
        for position, piece in enumerate(pieces):
            call = self.calls.setdefault(piece.get("index", position), ToolCall(id="", name="", arguments=""))
            function = piece.get("function") or {}
            call["id"] = piece.get("id") or call["id"]
            call["name"] += function.get("name") or ""
            call["arguments"] += function.get("arguments") or ""

    def split_inline_thought(self) -> None:
        """Move a thought from the content, where it comes if the server has no reasoning parser."""
        thought, closed, answer = self.content.partition("</think>")
        if closed or thought.lstrip().startswith("<think>"):
            self.reasoning, self.content = self.reasoning + thought, answer


@dataclass
class Form:
    """The body of a request about a recording."""

    model: str
    wave: bytes

    def encoded(self) -> bytes:
        part = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name="
        model = f'{part}"model"\r\n\r\n{self.model}\r\n'
        file = f'{part}"file"; filename="speech.wav"\r\nContent-Type: audio/wav\r\n\r\n'
        return f"{model}{file}".encode() + self.wave + f"\r\n--{_BOUNDARY}--\r\n".encode()


@dataclass
class Endpoint:
    base: str
    key: str = field(default="", repr=False)
    timeout: float = 180
    health: str = "/health"

    @contextmanager
    def _open(self, path: str, body: FreeForm | Form | None = None) -> Iterator[http.client.HTTPResponse]:
        url = self.base.removesuffix("/v1") + path if path.startswith("/") else f"{self.base}/{path}"
        data, kind = None, "application/json"
        if isinstance(body, Form):
            data, kind = body.encoded(), f"multipart/form-data; boundary={_BOUNDARY}"
        elif body is not None:
            data = json.dumps(body).encode()
        request = urllib.request.Request(url, data, {"Content-Type": kind, "User-Agent": "sparkfleet"})
        if self.key:
            request.add_unredirected_header("Authorization", f"Bearer {self.key}")
        local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.UnknownHandler())
        if url.startswith("https"):
            opener.add_handler(urllib.request.HTTPSHandler(context=_tls()))
        if not local:
            opener.add_handler(urllib.request.ProxyHandler())
        try:
            with opener.open(request, timeout=self.timeout) as response:
                if response.status != 200:
                    text = " ".join(response.read(400).decode(errors="replace").split())
                    shown = text.replace(self.key, "***") if self.key else text
                    raise Fault(f"{url} gave {response.status}: {shown}", response.status)
                yield response
        except TimeoutError as error:
            raise Fault(f"stalled: {url} sent nothing for {self.timeout:g} s") from error
        except (OSError, http.client.HTTPException) as error:
            raise Fault(f"the connection to {url} failed: {getattr(error, 'reason', error)}") from error
        except (ValueError, AttributeError, TypeError, LookupError) as error:
            raise Fault(f"{url} sent a malformed reply ({error})") from error

    def text(self, path: str, body: FreeForm | None = None) -> str:
        """Return a reply's text. A path that starts with a slash is from the server's root; any other is below /v1."""
        with self._open(path, body) as response:
            return response.read(MAX_BYTES).decode(errors="replace")

    def data(self, path: str, body: FreeForm | None = None) -> list[FreeForm]:
        """Return the entries of a reply that is a list, such as that of models."""
        with self._open(path, body) as response:
            return [dict(entry) for entry in json.loads(response.read(MAX_BYTES))["data"]]

    def document(self, path: str, body: FreeForm | Form) -> FreeForm:
        """Return a reply that is a JSON object."""
        with self._open(path, body) as response:
            return dict(json.loads(response.read(MAX_BYTES)))

    def answers(self) -> bool:
        """Say whether the health route gives 200. For a server that has none, the list of models does."""
        try:
            self.text(self.health)
        except Fault as fault:
            return fault.status == 404 and self.health != "models" and replace(self, health="models").answers()
        return True

    def complete(self, body: FreeForm) -> Reply:
        """Ask for a chat reply or a completion, and read all of it."""
        reply, started = Reply(), time.monotonic()
        with self._open("chat/completions" if "messages" in body else "completions", body) as response:
            if body.get("stream"):
                self._follow(response, reply, started)
            else:
                reply.add(json.loads(response.read(MAX_BYTES)))
        if not reply.finish:
            raise Fault("the reply ended with no finish_reason")
        reply.split_inline_thought()
        return reply

    def _follow(self, response: http.client.HTTPResponse, reply: Reply, started: float) -> None:
        received = 0
        while line := response.readline(MAX_BYTES):
            received += len(line)
            elapsed = time.monotonic() - started
            event = line[5:].strip() if line.startswith(b"data:") else b""
            if event == b"[DONE]":
                return
            if event and reply.add(json.loads(event)):
                reply.arrivals.append(elapsed)
            reply.finished = reply.finished or (elapsed if reply.finish else 0)
            # Keep-alive lines satisfy the socket, but are not tokens.
            if elapsed - (reply.arrivals[-1] if reply.arrivals else 0) > self.timeout:
                raise TimeoutError
            if received > MAX_BYTES:
                raise Fault("the stream ignores max_tokens and does not end")
        raise Fault(f"the stream ended early, after {len(reply.arrivals)} pieces and with no [DONE]")
