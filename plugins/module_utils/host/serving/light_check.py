"""The small check that a host repeats on probation, to find an engine that reports healthy and answers wrongly."""

from __future__ import annotations

from ...contract.state import Verdict
from ...endpoint import checks
from ...endpoint.client import Fault
from . import watchdog
from .server import Server

# Enough for a loop to show, and too few to cost clients much.
TOKENS = 32
TRIES = 3
_SERVER_ERROR = 500


def _flaw_of_chat(server: Server) -> str:
    session = checks.Session(server.endpoint(watchdog.LONGEST_PATIENCE), server.name, names=server.release["aliases"])
    try:
        reply = session.send(checks.QUESTION, TOKENS)
    except checks.Garbage as error:
        return str(error)
    # A reply that was cut short may still have been on its way to the answer.
    if reply.finish == "stop" and "paris" not in reply.content.casefold():
        return f"wrong answer: expected 'Paris' and got {reply.content.strip()[:120]!r}"
    return ""


def flaw(server: Server) -> str:
    """Ask once, and say what is wrong.

    No answer at all is no flaw: a full queue looks the same, and the watchdog tells those apart.
    """
    must_answer = server.policy["checks"].get("answer", {}).get("level", Verdict.FAIL) == Verdict.FAIL
    fault: Fault | None = None
    if server.release["task"] == "chat" and must_answer:
        try:
            return _flaw_of_chat(server)
        except Fault as error:
            fault = error
    else:
        fault = watchdog.probe(server, watchdog.LONGEST_PATIENCE)
    return str(fault) if fault and fault.status >= _SERVER_ERROR else ""


def run(server: Server) -> str:
    """Return what is wrong with the server's replies, if it is wrong several times in a row."""
    for number in range(TRIES):
        if number:
            server.platform.sleep(0.5)
        if not (found := flaw(server)):
            return ""
    return found
