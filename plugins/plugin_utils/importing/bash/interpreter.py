"""Follows a script as it would run with nothing set, and reports the programs that it would start. It starts none."""

import itertools
import re
from collections.abc import Callable
from functools import partial

from .. import holes
from ..holes import Kind
from . import syntax
from .arithmetic import calculate
from .builtins import BUILTINS, DECLARATIONS, declare
from .conditions import Condition
from .flow import Flow
from .machine import Command, Jump, Status, Way, World, resolved, status_of
from .tokens import Assignment, Calculation, Test, Token
from .utilities import UTILITIES
from .variables import ARGUMENTS, Variable, numbered
from .words import literal

_SCRIPT = f"{holes.PWD}/script"
_ACTIVATES_PYTHON = re.compile(r"(/|^)(activate|conda\.sh)$")


class Shell(Flow):
    def __init__(self, world: World, start: Callable[[Command], None], caller: Command) -> None:
        """Takes its environment, folder and input from `caller`, whose words are $0, $1 and so on."""
        super().__init__(world)
        self.start, self.stdin = start, caller.stdin
        name, *arguments = caller.words or [_SCRIPT]
        own = {"HOME": holes.HOME, "PWD": caller.folder, "0": name, "BASH_SOURCE": name, "OPTIND": "1"}
        self.variables.all = {name: Variable({"0": value}) for name, value in own.items()}
        self.budget.step(len(caller.env))
        for name, value in caller.env.items():
            self.variables.all[name] = Variable({} if holes.is_hole(value, Kind.ABSENT) else {"0": value}, True)
        self.variables.set_items(ARGUMENTS, numbered(arguments))

    def run(self, text: str) -> None:
        try:
            self.body(self.parsed(text, 1))
        except Jump:
            return

    def simple(self, tokens: list[Token]) -> Status:
        first = tokens[0] if tokens else None
        if isinstance(first, Test):
            return status_of(Condition(first.words, self.expander, is_double=True).decide())
        if isinstance(first, Calculation):
            number = calculate(holes.settled(self.expander.text(first.expression)), self.variables)
            return None if number is None else int(not number)
        assignments = list(itertools.takewhile(lambda token: isinstance(token, Assignment), tokens))
        words = [syntax.word_of(token) for token in tokens[len(assignments) :]]
        if words and (program := literal(words[0])) in DECLARATIONS:
            return declare(self, program, tokens[len(assignments) + 1 :])
        self.substituted = 0
        fields = self.expander.fields(words)
        # As in `$SUDO docker run`.
        fields = list(itertools.dropwhile(lambda field: holes.is_hole(field, Kind.ABSENT), fields))
        if fields and not assignments:
            return self.call(fields)
        if fields:
            return self._call_with(assignments, fields)
        for assignment in assignments:
            assert isinstance(assignment, Assignment)
            self.assign(assignment)
        return self.substituted

    def _call_with(self, assignments: list[Token], fields: list[str]) -> Status:
        """Does `NAME=VALUE command`, whose variables last for that command."""
        variables = self.variables
        before = {each.name: variables.all.get(each.name) for each in assignments if isinstance(each, Assignment)}
        declare(self, "export", assignments)
        try:
            return self.call(fields)
        finally:
            variables.restore(before)

    def call(self, fields: list[str], sees_functions: bool = True) -> Status:
        program, arguments = fields[0], fields[1:]
        if sees_functions and program in self.functions:
            return self._function(self.functions[program], arguments)
        if program in BUILTINS:
            return BUILTINS[program](self, arguments)
        if program in UTILITIES:
            self.budget.reserve(len(self.stdin or ""))
            text = UTILITIES[program](arguments, holes.OUTPUT if self.stdin is None else self.stdin)
            self.write(holes.OUTPUT if text is None else text)
            return None if text is None else 0
        if program in ("eval", "source", ".", "exec", "command", "builtin") or fields[:2] == ["sudo", "tee"]:
            with self.budget.nested():
                return self._indirect(program, arguments)
        self.start(Command(fields, self.variables.exported(), self.folder, self.stdin))
        self.write(holes.OUTPUT)
        return None

    def _indirect(self, program: str, arguments: list[str]) -> Status:
        """Does the commands whose work is to run other commands."""
        if not arguments:
            return 0
        if program == "eval":
            return self.body(self.parsed(" ".join(arguments), self.line))
        if program in ("source", "."):
            return self._source(arguments[0])
        if program == "command" and arguments[0] in ("-v", "-V"):
            # Where a program lies matters less than which it is.
            self.write(f"{arguments[-1]}\n")
            return None
        if program != "exec":
            return self.call(arguments, sees_functions=False)
        self.start(Command([program, *arguments], self.variables.exported(), self.folder, self.stdin))
        raise Jump(Way.EXIT, None)

    def _source(self, path: str) -> Status:
        if (text := self.world.files.get(resolved(self.folder, path))) is not None:
            return self.returning(partial(self.body, self.parsed(text, self.line)))
        if not _ACTIVATES_PYTHON.search(path):
            self.world.notes.append(
                f"it sources {holes.shown(path)}, which is not read. The variables that it may set count as unset."
            )
        return 0

    def _function(self, body: list[syntax.Chain], arguments: list[str]) -> Status:
        self.variables.hidden.append({})
        self.variables.make_local(ARGUMENTS)
        self.variables.set_items(ARGUMENTS, numbered(arguments))
        loops, self.loops = self.loops, 0
        try:
            return self.returning(partial(self.body, body))
        finally:
            self.loops = loops
            self.variables.restore(self.variables.hidden.pop())
