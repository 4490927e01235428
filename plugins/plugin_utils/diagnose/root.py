"""Chooses the one event that a log's other errors follow from."""

import re
from dataclasses import dataclass

from . import knowledge
from .attempts import Attempt, History
from .events import Event, Weight
from .knowledge import Counts

# A complaint that is more lines than this before the end did not stop the engine.
_NEAR_LINES = 15
_NEAR_A_CRASH_LINES = 4
# Code catches these to say in better words what is wrong.
_OFTEN_CAUGHT = re.compile(r"(KeyError|StopIteration|\w*\.?Empty)\b")
# And these to try another way.
_TRIED_FIRST = re.compile(r"(ImportError|ModuleNotFoundError|AttributeError|IndexError)\b")


@dataclass(frozen=True)
class Finding:
    event: Event
    recovered: bool = False


def find(history: History) -> Finding | None:
    """Find what stopped the latest attempt, or else what still harms it, or else the last crash in service."""
    attempt = history.latest
    if event := _failure(attempt) or _noted(attempt, Counts.ALWAYS):
        return Finding(event)
    if not attempt.was_ready:
        # In a loop of restarts, the log often ends before the latest one has failed.
        if history.previous and (event := _failure(history.previous)):
            return Finding(event)
    elif history.crashed and (event := _failure(history.crashed)):
        return Finding(event, recovered=True)
    return None


def _failure(attempt: Attempt) -> Event | None:
    errors = attempt.errors
    if crash := _first(errors, Weight.CRASH):
        # Whatever follows a crash is its effect.
        errors = errors[: errors.index(crash) + 1]
    event = (
        _first_failure(errors) or _last_complaint(errors, attempt.last_line) or _first(errors, Weight.VAGUE) or crash
    )
    if event:
        return _forewarning(attempt, event) or event
    echo = _first(attempt.errors, Weight.ECHO)
    if echo or not attempt.was_ready:
        return _noted(attempt, Counts.AS_LAST_RESORT) or echo
    return None


def _first(events: list[Event], weight: Weight) -> Event | None:
    return next((event for event in events if event.weight is weight), None)


def _noted(attempt: Attempt, counts: Counts) -> Event | None:
    return next((event for event in attempt.notes if event.known and event.known.rule.counts is counts), None)


def _first_failure(errors: list[Event]) -> Event | None:
    """Find the first failure, and follow its chain of exceptions outwards while they say more."""
    best = _first(errors, Weight.FAILURE)
    reached = best
    for event in errors:
        if best and event.inner is reached:
            reached = event
            if event.weight is Weight.FAILURE and _says_more(event, best):
                best = event
    return best


def _says_more(outer: Event, inner: Event) -> bool:
    if _OFTEN_CAUGHT.match(inner.first.message) and not inner.known:
        return True
    if not outer.is_raised_from:
        # Any other exception that came first is the root, and this one a failure to clean up after it.
        return bool(_TRIED_FIRST.match(inner.first.message))
    if outer.known and inner.known:
        order = knowledge.rules()
        return order.index(outer.known.rule) < order.index(inner.known.rule)
    return outer.known is not None


def _last_complaint(errors: list[Event], last_line: int) -> Event | None:
    """Find the first of the run of complaints that leads up to the engine's end, or else the log's."""
    reach, gap, found = last_line, _NEAR_LINES, None
    if ending := next((event for event in errors if event.weight is not Weight.COMPLAINT), None):
        reach = ending.first.number
        if ending.weight is Weight.CRASH:
            gap = _NEAR_A_CRASH_LINES
    for event in reversed(errors):
        if event.weight is Weight.COMPLAINT and 0 <= reach - event.first.number <= gap:
            reach, found = event.first.number, event
    return found


def _forewarning(attempt: Attempt, failure: Event) -> Event | None:
    """Find an earlier warning that is known to lead to this failure."""
    for each in knowledge.forewarnings():
        if any(each.explains.search(line.message) for line in (failure.first, failure.line)):
            for note in attempt.notes:
                if each.warning.search(note.first.message) and not knowledge.signs().harmless.search(note.line.message):
                    return note
    return None
