"""Takes a request to a replica that answers it: the pool's choice, another replica, or the next model of a route."""

from __future__ import annotations

import random
import time
from dataclasses import dataclass

from . import wire
from .pools import Pools, Reply
from .questions import Question
from .waking import Waker
from .wire import Connection, Head, Refusal

# How many replicas may fail one request with 500.
MOST_FAILURES = 3
# With their pauses, these outlast the time that HAProxy takes to drop a host whose connections break.
MOST_BREAKS, BREAK_SECONDS = 5, 0.5
# Less than coding agents wait for a first byte, which is five minutes.
HOLD_SECONDS = 240


def _unavailable() -> Refusal:
    return Refusal(503, "No replica of this model is serving.")


@dataclass
class Errand:
    """One request on its way."""

    pools: Pools
    waker: Waker
    client: Connection
    request: Head
    digest: str
    question: Question
    # The model that was tried last.
    model: str = ""
    tries: int = 0

    def _send(self, host: str, is_awoken: bool) -> Reply | None:
        """Try one host, or with none the pool's choice. None means that the connection broke before a reply."""
        body = self.question.pieces(self.model)
        headers = {
            "content-length": sum(map(len, body)),
            "x-sparkfleet-model": self.model,
            "x-sparkfleet-conversation": self.question.conversation,
            # The pool's health checks have yet to notice a model that has just started.
            "x-sparkfleet-host" if is_awoken else "x-sparkfleet-replica": host,
            # For a HAProxy that still has the configuration of an earlier sparkfleet.
            "x-sparkfleet-key": self.digest,
            "x-sparkfleet-try": self.tries,
        }
        self.tries += 1
        # A compressed reply could not be counted.
        lines = [line for line in self.request.to_pass_on() if not line.startswith("accept-encoding:")]
        head = wire.head(f"{self.request.start.rpartition(' ')[0]} HTTP/1.1", lines, headers)
        try:
            reply = self.pools.send(head, body, self.client.require_listener)
        except OSError:
            return None
        # A door's own 502 means that the request may have killed its engine, and so is passed on like any reply.
        if reply.head.status == 502 and not reply.replica:
            reply.connection.close()
            return None
        return reply

    def _from_those_serving(self, awoken: str) -> Reply | None:
        """Return a replica's reply, or None if no replica takes requests. An `awoken` one is tried first."""
        tried: set[str] = set()
        host, failures, breaks = awoken, 0, 0
        while True:
            reply = self._send(host, host == awoken)
            if reply and reply.head.status not in (500, 503):
                return reply
            replicas = self.pools.replicas().get(self.model, {})
            tried.update({host, reply.replica if reply else ""})
            others = [name for name, is_up in replicas.items() if is_up and name not in tried]
            if not reply:
                breaks += 1
                if breaks >= MOST_BREAKS and not others:
                    raise Refusal(502, "A replica broke off its reply.")
            else:
                failures += reply.head.status == 500
                is_engines = reply.replica and "x-sparkfleet-closed" not in reply.head.headers
                if is_engines and (not others or failures >= MOST_FAILURES):
                    return reply
                reply.connection.close()
                if not others:
                    return None
            host = random.choice(others) if others else ""
            if not others:
                time.sleep(BREAK_SECONDS)

    def _of_model(self, deadline: float) -> Reply:
        host = ""
        while not (reply := self._from_those_serving(host)):
            if not (host := self.waker.await_host(self.model, self.client, deadline)):
                raise _unavailable()
        return reply

    def run(self, models: list[str]) -> Reply:
        """Return the reply of the first of these models that is up, or raise the last one's refusal."""
        deadline = time.monotonic() + HOLD_SECONDS
        for self.model in models[:-1]:
            try:
                reply = self._of_model(deadline)
            except Refusal:
                continue
            if reply.head.status != 503:
                return reply
            reply.connection.close()
        self.model = models[-1]
        return self._of_model(deadline)
