"""Finds the root cause in an engine's log.

A log is read as lines (lines.py), which make events (events.py), which make attempts to start and serve (attempts.py).
One event is the root (root.py), and only that one is held against the rules for advice (knowledge.py).
"""

import dataclasses
import re
from dataclasses import dataclass

from . import attempts, events, lines, root
from .events import Event, Weight

# How `sparkfleet logs` heads each server's part.
_HEADING = re.compile(r"^[\w.:-]+, [^\s,]+(?P<failed> \(failed release \w+\))?:[ \t\r]*$", re.MULTILINE)
_MOST_PARTS = 10_000
UNKNOWN_ADVICE = "No rule knows this error. Search the engine's issues for this line."
ECHO_ADVICE = (
    "No rule knows the cause: this line only reports a failure, and the log does not say which. "
    "Give the whole log, from the engine's start."
)


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    advice: str
    line: str


NO_ERROR = Diagnosis(
    "The log shows no error.",
    "If the engine ended all the same, look for a kill or a freeze in `sparkfleet doctor` and `journalctl -k`.",
    "",
)


def diagnose(log: str) -> Diagnosis:
    """Find a log's root error, and advice if a rule knows it. `line` is empty if the log shows no error."""
    for part in _parts(log):
        if finding := root.find(attempts.follow(events.group(lines.read(part)))):
            found = _explain(finding.event)
            if finding.recovered:
                return dataclasses.replace(found, advice=f"{found.advice} The engine has started again since.")
            return found
    return NO_ERROR


def _parts(log: str) -> list[str]:
    """Split the output of `sparkfleet logs` by server, with failed releases first. Any other log is one part."""
    first, *rest = _HEADING.split(log, maxsplit=_MOST_PARTS)
    headed = list(zip(rest[::2], rest[1::2], strict=True))
    failed = [text for is_failed, text in headed if is_failed]
    running = [text for is_failed, text in headed if not is_failed]
    return [*reversed(failed), first, *running]


def _explain(event: Event) -> Diagnosis:
    if known := event.known:
        return Diagnosis(known.cause, known.advice, known.line.whole)
    advice = ECHO_ADVICE if event.weight is Weight.ECHO else UNKNOWN_ADVICE
    return Diagnosis(event.summary, advice, event.line.whole)
