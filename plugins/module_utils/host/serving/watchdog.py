"""Tells a server that has stopped making tokens from one that is only busy."""

from __future__ import annotations

from ...endpoint import speech
from ...endpoint.client import Fault, Form
from .server import Server

# Asking an idle server costs it a slot's prefix cache, so that is done seldom.
IDLE_LOOKS_PER_PROBE = 20
LONGEST_PATIENCE = 30


def probe(server: Server, patience: float) -> Fault | None:
    """Ask for one token, vector, score or transcript, and return what went wrong."""
    endpoint = server.endpoint(patience)
    try:
        if server.release["task"] == "embedding":
            endpoint.data("embeddings", {"model": server.name, "input": ["Hello"]})
        elif server.release["task"] == "rerank":
            endpoint.document("rerank", {"model": server.name, "query": "Hello", "documents": ["Hello"]})
        elif server.release["task"] == "transcription":
            endpoint.document("audio/transcriptions", Form(server.name, speech.wave()))
        else:
            endpoint.complete({"model": server.name, "prompt": "Hello", "max_tokens": 1})
    except Fault as fault:
        return fault
    return None


def has_worked_since(server: Server, work: float, patience: float) -> bool:
    """Say whether the engine's counters have moved on. A probe that failed may then only have been waiting its turn."""
    later = server.counters(patience)
    return bool(later) and later["work"] != work


class Watchdog:
    def __init__(self, now: float) -> None:
        self.work: float | None = None
        self.alive_at = now
        self.idle_looks = 0

    def _needs_probe(self, counters: dict[str, float]) -> bool:
        if not counters:
            return True
        before, self.work = self.work, counters["work"]
        if self.work != before:
            self.idle_looks = 0
            return False
        self.idle_looks += 1
        return counters["running"] + counters["waiting"] > 0 or self.idle_looks >= IDLE_LOOKS_PER_PROBE

    def _is_alive(self, server: Server, patience: float) -> bool:
        counters = server.counters(patience)
        if not self._needs_probe(counters):
            return True
        if not probe(server, patience):
            self.idle_looks = 0
            return True
        self.idle_looks = IDLE_LOOKS_PER_PROBE
        return bool(counters) and has_worked_since(server, counters["work"], patience)

    def stalled(self, server: Server) -> bool:
        """Take one look, and say whether the server has now made no token for longer than its policy allows."""
        settings = server.policy["watchdog"]
        patience = min(settings["interval_seconds"], LONGEST_PATIENCE)
        if not settings["stall_seconds"] or self._is_alive(server, patience):
            self.alive_at = server.platform.monotonic()
            return False
        return server.platform.monotonic() - self.alive_at > settings["stall_seconds"]
