"""Holds the state of a shell that only pretends: its variables, its streams, and the files that it has written."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto

from .. import holes
from ..limits import Budget
from .arithmetic import calculate
from .expansion import Expander
from .syntax import Chain
from .tokens import Assignment, Redirection
from .variables import Snapshot, Variables, numbered
from .words import Substitution

# An exit status, or None if only the host could tell.
Status = int | None
_MAX_FOLDER = 500


def status_of(answer: bool | None) -> Status:
    return None if answer is None else int(not answer)


@dataclass(frozen=True)
class Command:
    """Describes a program that the script would start."""

    words: list[str]
    env: dict[str, str] = field(default_factory=dict)
    folder: str = holes.PWD
    stdin: str | None = None


@dataclass
class World:
    """Holds what all the shells of one import share."""

    budget: Budget
    notes: list[str] = field(default_factory=list)
    # What the scripts have written, by path.
    files: dict[str, str] = field(default_factory=dict)
    # The line of the `exit` that ended a script, if one did.
    stopped_at: int | None = None
    servers_started: int = 0


class Way(Enum):
    EXIT = auto()
    RETURN = auto()
    BREAK = auto()
    CONTINUE = auto()


class Jump(Exception):
    def __init__(self, way: Way, status: Status = 0, levels: int = 1) -> None:
        self.way, self.status, self.levels = way, status, levels


@dataclass(frozen=True)
class Departure:
    """Remembers a branch that may have jumped away, until the script reaches the place where it would land."""

    way: Way
    variables: Snapshot
    line: int


def resolved(folder: str, path: str) -> str:
    """Gives a path as it is seen from a working folder."""
    if path.startswith(("/", "\0")):
        return path
    if len(folder) > _MAX_FOLDER:
        folder = holes.PWD
    whole = posixpath.normpath(f"{folder}/{path}")
    # A hole stands for a folder of any depth, so `..` cannot undo it.
    return f"{folder}/{path}" if holes.has_hole(folder) and not holes.has_hole(whole) else whole


class Machine:
    def __init__(self, world: World, output_of: Callable[[Substitution], str]) -> None:
        self.world, self.budget = world, world.budget
        self.variables = Variables(world.budget)
        self.expander = Expander(self.variables, output_of)
        self.functions: dict[str, list[Chain]] = {}
        # None stands for the terminal.
        self.stdin: str | None = None
        self.stdout: list[str] = []
        self.departures: list[Departure] = []
        self.line = 1
        self.servers_before = world.servers_started
        # How many choices that only the host could make lead to the current line.
        self.doubts = 0
        self.subshells, self.loops = 0, 0
        # How many branches so far may have ended the shell.
        self.possible_exits = 0

    @property
    def folder(self) -> str:
        return self.variables.get("PWD") or holes.PWD

    @property
    def status(self) -> Status:
        text = self.variables.get("?") or "0"
        return int(text) if text.isdecimal() else None

    def set_status(self, status: Status) -> None:
        self.variables.set("?", holes.OUTPUT if status is None else str(status))

    def write(self, text: str) -> None:
        self.stdout.append(self.budget.made(text))

    def assign(self, assignment: Assignment) -> None:
        name, variables = assignment.name, self.variables
        if assignment.elements is not None:
            variables.set_items(name, self._elements(assignment))
            return
        value = self.expander.text(assignment.value)
        key = "0" if assignment.index is None else self.expander.key(name, assignment.index)
        old = variables.find(name)
        if key is None:
            variables.set_items(name, dict.fromkeys(old.items or ["0"], holes.OUTPUT))
            return
        before = old.items.get(key, "") if assignment.appends else ""
        if old.is_integer:
            number = calculate(f"{before or 0} + ({value or 0})", variables)
            variables.set(name, holes.OUTPUT if number is None else str(number), key)
        else:
            self.budget.reserve(len(before) // 100)
            variables.set(name, before + value, key)

    def _elements(self, assignment: Assignment) -> dict[str, str]:
        old = self.variables.find(assignment.name)
        items = dict(old.items) if assignment.appends else {}
        following = 0 if old.is_associative else max(map(int, items), default=-1) + 1
        for index, word in assignment.elements or []:
            if index is None:
                added = numbered(self.expander.fields([word]), following)
                items |= added
                following += len(added)
            elif (key := self.expander.key(assignment.name, index)) is not None:
                items[key] = self.expander.text(word)
                following = following if old.is_associative else int(key) + 1
        return items

    @contextmanager
    def captured(self) -> Iterator[list[str]]:
        """Collects what is printed."""
        outer, self.stdout = self.stdout, []
        try:
            yield self.stdout
        finally:
            self.stdout = outer

    @contextmanager
    def redirected(self, redirections: list[Redirection]) -> Iterator[None]:
        stdin, stdout, files = self.stdin, self.stdout, self.world.files
        written: list[str] = []
        path, has_input = "", False
        for each in redirections:
            target = self.expander.text(each.target)
            if each.operator.startswith("<") and each.descriptor in ("", "0"):
                given = {"<<": target, "<<<": f"{target}\n"}
                self.stdin = given.get(each.operator, files.get(resolved(self.folder, target), holes.OUTPUT))
                has_input = True
            elif ">" in each.operator and each.descriptor in ("", "1"):
                is_file = each.operator != ">&" and not target.startswith("/dev/")
                path = resolved(self.folder, target) if is_file else ""
                self.stdout = written = [files.get(path, "")] if each.operator.endswith(">>") else []
        try:
            yield
        finally:
            if path:
                files[path] = self.budget.made("".join(written))
            self.stdout = stdout
            if has_input:
                self.stdin = stdin

    def either(self, first: Callable[[], object], second: Callable[[], object]) -> None:
        """Follows both sides of a choice that only the host could make, and keeps what they agree on."""
        start, line = self.variables.snapshot(), self.line
        outcomes: list[Snapshot] = []
        jumps: list[tuple[Jump, Snapshot]] = []
        outputs = []
        for side in (first, second):
            self.variables.all = dict(start)
            self.doubts += 1
            try:
                with self.budget.nested(), self.captured() as output:
                    side()
                outcomes.append(self.variables.all)
            except Jump as jump:
                jumps.append((jump, self.variables.all))
            finally:
                self.doubts -= 1
            outputs.append("".join(output))
        self.write(outputs[0] if outputs[0] == outputs[1] else holes.undecided(line))
        # If both sides jump, the script goes on where the shorter jump lands.
        jumps.sort(key=lambda each: each[0].way.value)
        taken = None if outcomes else jumps.pop()
        self.departures += [Departure(jump.way, state, line) for jump, state in jumps if jump.way is not Way.EXIT]
        self.possible_exits += any(jump.way is Way.EXIT for jump, _ in jumps)
        if taken:
            self.variables.all = taken[1]
            raise taken[0]
        self.variables.all = outcomes[0]
        for other in outcomes[1:]:
            self.variables.merge(other, line)

    def land(self, way: Way, since: int) -> bool:
        """Merges in the branches that may have jumped here, and tells whether there were any."""
        self.budget.step((len(self.departures) - since) // 20)
        landed = [each for each in self.departures[since:] if each.way is way]
        self.departures[since:] = [each for each in self.departures[since:] if each.way is not way]
        for each in landed:
            self.variables.merge(each.variables, each.line)
        return bool(landed)
