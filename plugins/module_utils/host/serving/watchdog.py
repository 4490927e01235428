"""Tells a server that has stopped making tokens from one that is only busy."""

from __future__ import annotations

import time

from ...endpoint.client import Fault
from .server import Server

# Asking an idle server costs it a slot's prefix cache, so that is done seldom.
IDLE_LOOKS_PER_PROBE = 20


class Watchdog:
    def __init__(self) -> None:
        self.work: float | None = None
        self.alive_at = time.monotonic()
        self.idle_looks = 0

    def _alive(self, server: Server, patience: float) -> bool:
        activity = server.activity(patience)
        if activity:
            before, (open_requests, self.work) = self.work, activity
            if self.work != before:
                self.idle_looks = 0
                return True
            self.idle_looks += 1
            if not open_requests and self.idle_looks < IDLE_LOOKS_PER_PROBE:
                return True
        if self._answers(server, patience):
            self.idle_looks = 0
            return True
        self.idle_looks = IDLE_LOOKS_PER_PROBE
        # Our request may only have been waiting its turn.
        later = server.activity(patience) if activity else None
        return bool(later and later[1] != self.work)

    @staticmethod
    def _answers(server: Server, patience: float) -> bool:
        endpoint = server.endpoint(patience)
        try:
            if server.release["task"] == "embedding":
                endpoint.data("embeddings", {"model": server.name, "input": ["Hello"]})
            else:
                endpoint.complete({"model": server.name, "prompt": "Hello", "max_tokens": 1})
        except Fault:
            return False
        return True

    def stalled(self, server: Server) -> bool:
        settings = server.policy["watchdog"]
        if not settings["stall_seconds"] or self._alive(server, min(settings["interval_seconds"], 30)):
            self.alive_at = time.monotonic()
            return False
        return time.monotonic() - self.alive_at > settings["stall_seconds"]
