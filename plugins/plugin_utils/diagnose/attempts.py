"""Follows an engine through its log, to tell the errors that stopped it from those that it outlived."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from . import knowledge
from .events import Event, Mark, Milestone, Weight
from .lines import Level, Line

# Of more errors or warnings than this in one attempt, the first and the last half are kept.
MOST_EVENTS = 1000
# An engine warns of its imports and its GPU up to so many lines before it says that it starts.
_PREAMBLE_LINES = 50


@dataclass
class Attempt:
    """One start of the engine, and its service if it got so far."""

    # Those that it is not known to have outlived.
    errors: list[Event] = field(default_factory=list)
    # Warnings, and the errors that it outlived.
    notes: list[Event] = field(default_factory=list)
    was_ready: bool = False
    has_died: bool = False
    # The numbers of its last line that held an event, and of the last that showed it to serve.
    last_line: int = 0
    served_at: int = -1

    def add(self, event: Event) -> None:
        if event.weight is not Weight.NOTE:
            _keep(self.errors, event)
            self.has_died = self.has_died or _is_deadly(event)
        elif event.known or event.is_exception or event.first.level is not Level.UNSTATED:
            _keep(self.notes, event)

    def outlive(self, process: str | None = None) -> None:
        """Set aside the errors so far, of one process or of all."""
        errors, self.errors = self.errors, []
        for event in errors:
            _keep(self.notes if process in (None, event.first.process) else self.errors, event)

    def notes_just_before(self, start: Line) -> list[Event]:
        """List the warnings that belong to the next attempt, though they came before its first milestone."""
        after = max(start.number - _PREAMBLE_LINES, self.served_at, *(event.first.number for event in self.errors))
        return [note for note in self.notes if note.first.number > after and note.first.level is not Level.INFO]


@dataclass
class History:
    latest: Attempt = field(default_factory=Attempt)
    # The last attempt before that one that failed or got ready, and the last one that died in service.
    previous: Attempt | None = None
    crashed: Attempt | None = None

    def reach(self, mark: Mark) -> None:
        attempt = self.latest
        if mark.milestone is Milestone.START:
            self._begin_attempt(mark)
        elif mark.milestone is Milestone.READY:
            if attempt.was_ready and attempt.has_died:
                self._begin_attempt(mark)
            self._serve(mark)
        elif attempt.has_died:
            # Other ranks go on loading, and open streams end with status 200, after a death.
            return
        elif mark.milestone is Milestone.SERVED:
            self._serve(mark)
        else:
            attempt.outlive(mark.line.process)

    def _serve(self, mark: Mark) -> None:
        self.latest.outlive()
        self.latest.was_ready, self.latest.has_died = True, False
        self.latest.served_at = mark.line.number

    def _begin_attempt(self, mark: Mark) -> None:
        ended = self.latest
        if ended.has_died or ended.was_ready or any(event.frames for event in ended.errors):
            self.previous = ended
        else:
            ended.outlive()
        if ended.was_ready and ended.has_died:
            self.crashed = ended
        self.latest = Attempt(notes=ended.notes_just_before(mark.line))


def follow(happenings: Iterable[Event | Mark]) -> History:
    history = History()
    for each in happenings:
        if isinstance(each, Mark):
            history.reach(each)
        else:
            history.latest.last_line = each.first.number
            history.latest.add(each)
    return history


def _is_deadly(event: Event) -> bool:
    return bool(knowledge.signs().death.search(event.first.message))


def _keep(kept: list[Event], event: Event) -> None:
    if len(kept) == MOST_EVENTS:
        del kept[MOST_EVENTS // 2]
    kept.append(event)
