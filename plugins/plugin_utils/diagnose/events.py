"""Groups a log's lines into events: an exception with its frames, message and cause, or a line that stands alone."""

import collections
import enum
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from . import knowledge
from .knowledge import Counts, Known
from .lines import Level, Line

MOST_DETAILS = 200
KEPT_FRAME_LINES = 12
_MOST_PROCESSES = 1000
# So many events of other processes may come between the lines of one message.
_LOOK_AHEAD = 500

_TRACEBACK = re.compile(r"Traceback \(most recent call last\)")
_FRAME = re.compile(r'File "[^"]{1,300}", line \d+')
_SOURCE = re.compile(r"""\braise [\w.]+(\(|$| from)|^except\b|^assert |\bf["']|^[~^]+$|^\.\.\.<\d+ lines>""")
_BACKTRACE = re.compile(r"#\d+ +0x|frame #\d|\S+\(\S*\+0x[0-9a-f]+\) ?\[0x|\S+\.(go|s):\d+ \+0x|goroutine \d+ ")
_EXCEPTION_NAME = r"[A-Za-z_][\w.]{0,120}(?:Error|Exception|Interrupt)|Exception"
_EXCEPTION = re.compile(rf"(?:{_EXCEPTION_NAME})(?::|$)")
# At the end of a traceback, an exception may have any name, and a prefix that lines.py does not know.
_LAST_OF_TRACEBACK = re.compile(rf"^(?:\w+\.)+[A-Z]\w+(?::|$)|^StopIteration|(?<= )(?:{_EXCEPTION_NAME})(?:: |$)")
_RAISED_FROM = "The above exception was the direct cause"
_RAISED_DURING = "During handling of the above exception"
_IGNORED = "Exception ignored "
_FIELD = re.compile(r"[\w.]+")


class Milestone(enum.Enum):
    START = enum.auto()
    PROGRESS = enum.auto()
    READY = enum.auto()
    SERVED = enum.auto()


class Weight(enum.Enum):
    """How much an event says of a failure."""

    NOTE = enum.auto()  # A warning, or an error that is known to do no harm.
    ECHO = enum.auto()  # Something else has failed.
    VAGUE = enum.auto()  # It names what failed, but not why.
    CRASH = enum.auto()  # A signal ended it. That is the root, unless an error came just before.
    COMPLAINT = enum.auto()  # An error that the engine may well outlive.
    FAILURE = enum.auto()


@dataclass(frozen=True)
class Mark:
    milestone: Milestone
    line: Line


@dataclass(eq=False)
class Event:
    first: Line
    is_exception: bool = False
    details: list[Line] = field(default_factory=list)
    frames: list[str] = field(default_factory=list)
    # The exception that this one followed, and whether it was raised `from` that one.
    inner: "Event | None" = None
    is_raised_from: bool = False
    is_ignored: bool = False

    @functools.cached_property
    def line(self) -> Line:
        """The line that says most: the first, unless that only introduces the rest."""
        signs = knowledge.signs()
        if not self.details or not signs.opener.search(self.first.message):
            return self.first
        telling = [line for line in self.details if signs.telling.search(line.message)]
        if not telling and self.first.message.endswith(":"):
            telling = [line for line in self.details if "Warning: " not in line.message]
        return telling[0] if telling else self.first

    @property
    def summary(self) -> str:
        """The error in the engine's words, with the field or the statement that it is about if it names none."""
        message = self.line.message
        if self.line in self.details[1:]:
            before = self.details[self.details.index(self.line) - 1].message
            if _FIELD.fullmatch(before):
                return f"{before}: {message}"
        if self.frames and _FIELD.fullmatch(message):
            return f"{message} at {self.frames[-1]}"
        return message

    @functools.cached_property
    def known(self) -> Known | None:
        return knowledge.look_up(knowledge.rules(), [self.first, *self.details], "\n".join(self.frames))

    @functools.cached_property
    def weight(self) -> Weight:
        signs, message = knowledge.signs(), self.line.message
        if self.is_ignored or self.first.level in (Level.INFO, Level.WARNING) or signs.harmless.search(message):
            return Weight.NOTE
        if self.known:
            return self._weigh_known(self.known)
        if signs.opener.search(self.first.message) and not signs.telling.search(message):
            return Weight.VAGUE
        return self._weigh_unknown(message)

    def _weigh_unknown(self, message: str) -> Weight:
        signs = knowledge.signs()
        for pattern, weight in (
            (signs.crash, Weight.CRASH),
            (signs.vague, Weight.VAGUE),
            (signs.echo, Weight.ECHO),
            (signs.fatal, Weight.FAILURE),
        ):
            if pattern.search(message):
                return weight
        if self.is_exception:
            return Weight.FAILURE
        if self.first.level is Level.ERROR or signs.complaint.search(message):
            return Weight.COMPLAINT
        return Weight.NOTE

    def _weigh_known(self, known: Known) -> Weight:
        if self.is_exception:
            return Weight.FAILURE
        if known.rule.counts is not Counts.AS_FAILURE:
            return Weight.NOTE
        # vLLM gives up with an exception, so an error that it only logs has not stopped it.
        return Weight.COMPLAINT if self.first.origin else Weight.FAILURE


@dataclass
class _Process:
    """Where one process is in its output. Processes write at the same time, so each has its own."""

    in_traceback: bool = False
    frame: Line | None = None
    source_is_next: bool = False
    frames: collections.deque[str] = field(default_factory=lambda: collections.deque(maxlen=KEPT_FRAME_LINES))
    # The exception whose message may go on, and the latest one.
    open: Event | None = None
    latest: Event | None = None
    link: str = ""
    ignoring: bool = False

    def take(self, line: Line) -> Event | None:
        """Read the process's next line, and return the event that it begins, if any."""
        if self._take_frame(line):
            self.open = None
            return None
        if self._names_exception(line):
            return self._begin_exception(line)
        if self._take_source(line) or self._take_detail(line):
            return None
        return Event(line)

    def _take_frame(self, line: Line) -> bool:
        message = line.message
        if _TRACEBACK.search(message):
            self.in_traceback, self.frame = True, None
            self.frames.clear()
        elif _FRAME.search(message):
            self.in_traceback, self.frame, self.source_is_next = True, line, True
            self.frames.append(message)
        elif _RAISED_FROM in message:
            self.link = _RAISED_FROM
        elif _RAISED_DURING in message:
            self.link = _RAISED_DURING
        elif message.startswith(_IGNORED):
            self.ignoring = True
        else:
            return False
        return True

    def _names_exception(self, line: Line) -> bool:
        if _EXCEPTION.match(line.message):
            return True
        return self.in_traceback and not _SOURCE.search(line.message) and bool(_LAST_OF_TRACEBACK.search(line.message))

    def _begin_exception(self, line: Line) -> Event:
        event = Event(line, is_exception=True, frames=list(self.frames), is_ignored=self.ignoring)
        if self.link:
            event.inner, event.is_raised_from = self.latest, self.link == _RAISED_FROM
        self.open = self.latest = event
        self.in_traceback = self.source_is_next = self.ignoring = False
        self.frame, self.link = None, ""
        self.frames.clear()
        return event

    def _take_source(self, line: Line) -> bool:
        """Take a line of the source code that a traceback quotes, which may hold the words of any error."""
        is_next, self.source_is_next = self.source_is_next, False
        if frame := self.frame:
            is_deeper = line.indent > frame.indent
            # Some pastes lose their indentation.
            if line.level is frame.level and (is_deeper or (is_next and line.indent == frame.indent)):
                if is_next:
                    self.frames.append(line.message)
                return True
            if line.level is frame.level and line.indent < frame.indent:
                self.frame = None
        return bool(_SOURCE.search(line.message) or _BACKTRACE.match(line.message))

    def _take_detail(self, line: Line) -> bool:
        event = self.open
        if event is None:
            return False
        first = event.first
        may_go_on = first.origin or line.indent > first.indent or knowledge.signs().opener.search(first.message)
        is_same_record = line.origin == first.origin and line.level in (first.level, Level.UNSTATED)
        if may_go_on and is_same_record and not line.message.startswith("sparkfleet: "):
            if len(event.details) < MOST_DETAILS:
                event.details.append(line)
                return True
        elif line.level is Level.WARNING and not line.origin:
            # A compiler's warnings stand among its errors.
            return False
        self.open = None
        return False


def group(lines: Iterable[Line]) -> Iterator[Event | Mark]:
    """Yield a log's events and milestones in order, each only when no more of its message can follow."""
    waiting: collections.deque[Event | Mark] = collections.deque()
    for item in _begin(lines):
        waiting.append(item)
        if len(waiting) > _LOOK_AHEAD:
            yield waiting.popleft()
    yield from waiting


def _begin(lines: Iterable[Line]) -> Iterator[Event | Mark]:
    processes: dict[str, _Process] = collections.defaultdict(_Process)
    for line in lines:
        if len(processes) > _MOST_PROCESSES:
            del processes[next(iter(processes))]
        if knowledge.signs().understated.match(line.message):
            line.level = Level.ERROR
        if milestone := _milestone(line):
            processes.pop(line.process, None)
            yield Mark(milestone, line)
        elif line.level is Level.INFO:
            if knowledge.look_up(knowledge.standing_rules(), [line]):
                yield Event(line)
        elif event := processes[line.process].take(line):
            yield event


def _milestone(line: Line) -> Milestone | None:
    if line.level in (Level.WARNING, Level.ERROR):
        return None
    signs = knowledge.signs()
    for pattern, milestone in (
        (signs.served, Milestone.SERVED),
        (signs.ready, Milestone.READY),
        (signs.start, Milestone.START),
        (signs.progress, Milestone.PROGRESS),
    ):
        if pattern.search(line.message):
            return milestone
    return None
