"""Finds the model in request bodies that are larger than HAProxy's buffer, and hands them back to its router.

Clients name the model last, so a body has to be read whole. HAProxy's buffers all have one size, which a client with
no key could fill, and its Lua services lose data in some versions. Here only bodies that came with a key take memory.
"""

from __future__ import annotations

import json
import re
import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain

from .bodies import Budget, Refusal, Upload

RETRY_SECONDS, IDLE_SECONDS = 3, 600
# With their pauses, these outlast the time that a gateway takes to drop a failing replica.
TRIES = 5
PIECE = 1 << 16
_parsing = threading.Lock()


def model_in(body: bytes | bytearray) -> str:
    def named(pairs: list[tuple[str, object]]) -> tuple[tuple[str, object], ...]:
        # Some engines take the last of two, and some ignore letter case.
        return tuple(pair for pair in pairs if pair[0].lower() == "model")

    try:
        with _parsing:  # a document can take many times the memory of its text
            found = json.loads(body.decode(), object_pairs_hook=named)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, tuple):
        raise Refusal(400, "The body must be a JSON object.")
    if len(found) > 1:
        raise Refusal(400, "The body names a model more than once.")
    if not found or found[0][0] != "model" or not isinstance(name := found[0][1], str):
        raise Refusal(400, "The body must name a model.")
    return name if name.isprintable() and re.fullmatch(r"\S{1,128}", name) else "?"


def _await(wanted: socket.socket, watched: selectors.BaseSelector) -> bytes:
    """Wait for the reply's next bytes. The client has no more to say, so a sign from it means that it has left."""
    if any(key.fileobj is not wanted for key, _ in watched.select()):
        raise ConnectionAbortedError
    try:
        return wanted.recv(PIECE)
    except ConnectionResetError:
        return b""


@contextmanager
def _connected(router: str, client: socket.socket) -> Iterator[tuple[socket.socket, selectors.BaseSelector]]:
    with socket.socket(socket.AF_UNIX) as onward, selectors.PollSelector() as watched:
        onward.connect(router)
        for each in (onward, client):
            watched.register(each, selectors.EVENT_READ)
        yield onward, watched


def _is_broken(status: bytes, reply: bytes) -> bool:
    """Say whether another replica may do better. A door's own 502 means that the request may have killed its engine."""
    is_from_door = b"\r\nx-sparkfleet-replica:" in reply.partition(b"\r\n\r\n")[0]
    return status == b"500" or (status == b"502" and not is_from_door)


def _begin(stack: ExitStack, router: str, client: socket.socket, budget: Budget) -> Iterator[bytes]:
    """Send the request on, and return its reply in pieces. The body is let go when the reply begins."""
    stream = stack.enter_context(client.makefile("rb"))
    start, *headers = iter(lambda: stream.readline().rstrip(b"\r\n"), b"")
    length = next((int(line.split(b":")[1]) for line in headers if line.startswith(b"content-length:")), None)
    framing = (b"content-length:", b"transfer-encoding:", b"connection:", b"expect:")
    key = next((line for line in headers if line.startswith(b"x-sparkfleet-key:")), b"")
    with budget.body(Upload(client, stream, key, length)) as body:
        ours = f"content-length: {len(body)}\r\nconnection: close\r\nx-sparkfleet-model: {model_in(body)}".encode()
        head = b"\r\n".join([start, *(line for line in headers if not line.startswith(framing)), ours])
        deadline, tries, broken = time.monotonic() + RETRY_SECONDS, 0, 0
        while True:
            onward, watched = stack.enter_context(_connected(router, client))
            with suppress(BrokenPipeError, ConnectionResetError):  # a refusal comes before the body is read
                onward.sendall(b"%b\r\nx-sparkfleet-try: %d\r\n\r\n" % (head, tries))
                onward.sendall(body)
            first, tries = _await(onward, watched), tries + 1
            # HAProxy cannot repeat a request of this size itself.
            status = first[9:12] or b"502"
            is_worth_a_try = _is_broken(status, first)
            broken += is_worth_a_try
            if not ((is_worth_a_try and broken < TRIES) or (status == b"503" and time.monotonic() < deadline)):
                return chain([first], iter(lambda: _await(onward, watched), b""))  # noqa: B023
            onward.close()
            # A door that refuses before the body is in looks broken too, until the health checks have noticed.
            time.sleep(0.7 if is_worth_a_try else 0.1)


def carry(client: socket.socket, router: str, budget: Budget) -> None:
    """Pass one request on, and its reply back. If either side breaks off, HAProxy logs that and tells the client."""
    with client, ExitStack() as stack, suppress(OSError, ValueError):
        try:
            for piece in _begin(stack, router, client, budget):
                client.sendall(piece)
        except Refusal as refusal:
            client.sendall(refusal.reply)


def main(router: str) -> None:
    """Serve the socket that systemd gives as standard input. End when idle, so that a new version is taken up."""
    budget, listener = Budget(), socket.socket(fileno=0)
    listener.settimeout(IDLE_SECONDS)
    while True:
        try:
            threading.Thread(target=carry, args=(listener.accept()[0], router, budget)).start()
        except TimeoutError:
            if threading.active_count() == 1:
                return
