"""Follows lists, pipelines, conditions and loops. Where only the host could decide, it follows both sides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from .. import holes
from . import patterns, syntax
from .arithmetic import calculate
from .conditions import any_of
from .expansion import present
from .machine import Jump, Machine, Status, Way, World
from .syntax import Chain
from .tokens import Token
from .variables import ARGUMENTS
from .words import Substitution, Text

MAX_ROUNDS = 1000
_ROUNDS_OF_WAITING = 50


def _lines(numbers: list[int]) -> str:
    shown = ", ".join(map(str, numbers[:5])) + (" and others" if numbers[5:] else "")
    return f"lines {shown}" if numbers[1:] else f"line {shown}"


class Flow(Machine, ABC):
    def __init__(self, world: World) -> None:
        super().__init__(world, self._output_of)
        # The status of the last command substitution.
        self.substituted: Status = 0
        self._scripts: dict[tuple[str, int], list[Chain]] = {}

    @abstractmethod
    def simple(self, tokens: list[Token]) -> Status:
        """Does one command."""

    def parsed(self, text: str, line: int) -> list[Chain]:
        if (text, line) not in self._scripts:
            script = syntax.parse(self.budget.made(text), self.budget, line)
            self._scripts[text, line] = script.chains
            if script.mended:
                self.world.notes.append(
                    f"the backslash after {_lines(script.mended)} is missing, or a blank or comment follows it. "
                    "The lines are joined, though a shell would have ended the command there."
                )
            if script.skipped:
                self.world.notes.append(f"what is on {_lines(script.skipped)} is not valid shell, and is skipped.")
        return self._scripts[text, line]

    def body(self, chains: list[Chain]) -> Status:
        for chain in chains:
            if chain.is_background:
                self._subshell(partial(self._chain, chain))
                self.set_status(0)
            else:
                self._chain(chain)
        return self.status if chains else 0

    def returning(self, run: Callable[[], Status]) -> Status:
        """Runs what `return` may end."""
        since = len(self.departures)
        try:
            with self.budget.repeating():
                status = run()
        except Jump as jump:
            if jump.way is not Way.RETURN:
                raise
            status = jump.status
        return None if self.land(Way.RETURN, since) else status

    def _subshell(self, run: Callable[[], Status]) -> Status:
        variables, functions, since = self.variables.snapshot(), dict(self.functions), len(self.departures)
        self.budget.step(len(functions) // 20)
        line, exits = self.line, self.possible_exits
        self.subshells += 1
        try:
            status = run()
        except Jump as jump:
            status = jump.status
        finally:
            self.subshells -= 1
            self.variables.all, self.functions, self.line = variables, functions, line
            del self.departures[since:]
        return status if exits == self.possible_exits else None

    def _output_of(self, substitution: Substitution) -> str:
        script = re.sub(r"^\s*<", "cat <", substitution.script)
        with self.budget.nested(), self.captured() as output:
            self.substituted = self._subshell(partial(self.body, self.parsed(script, substitution.line)))
        return "".join(output)

    def _chain(self, chain: Chain) -> Status:
        for pipeline in chain.pipelines:
            status, on_success = self.status, pipeline.operator == "&&"
            if pipeline.operator and status is None:
                self.either(partial(self._pipeline, pipeline), partial(self.set_status, int(on_success)))
            elif not pipeline.operator or (status == 0) == on_success:
                self._pipeline(pipeline)
        return self.status

    def _pipeline(self, pipeline: syntax.Pipeline) -> None:
        *feeding, last = pipeline.stages
        if feeding:
            stdin = self.stdin
            try:
                for stage in feeding:
                    with self.captured() as output:
                        self._subshell(partial(self._stage, stage))
                    self.stdin = "".join(output)
                status = self._subshell(partial(self._stage, last))
            finally:
                self.stdin = stdin
        else:
            status = self._stage(last)
        self.set_status(int(not status) if pipeline.is_negated and status is not None else status)

    def _stage(self, stage: syntax.Stage) -> Status:
        self.budget.step(2)
        self.line, statement = stage.line, stage.statement
        if isinstance(statement, syntax.Simple) and not stage.redirections:
            return self.simple(statement.tokens)
        with self.redirected(stage.redirections):
            if isinstance(statement, syntax.Simple):
                return self.simple(statement.tokens)
            with self.budget.nested():
                return self._compound(statement)

    def _compound(self, statement: syntax.Statement) -> Status:
        match statement:
            case syntax.Block(body, is_subshell=True):
                return self._subshell(partial(self.body, body))
            case syntax.Block(body):
                return self.body(body)
            case syntax.Function(name, body):
                self.functions[name] = body
                return 0
            case syntax.If():
                self._if(statement, 0)
            case syntax.Case():
                subject = self.expander.text(statement.subject)
                self.set_status(0)
                self._case(statement.choices, subject, self.line)
            case syntax.For():
                self._for(statement)
            case syntax.CountingFor():
                self._counting_for(statement)
            case syntax.While(condition, body, is_until):
                self._repeat(partial(self._holds, condition, is_until), body)
        return self.status

    def _holds(self, condition: list[Chain], is_negated: bool = False) -> bool | None:
        status = self.body(condition)
        return None if status is None else (status == 0) != is_negated

    def _if(self, statement: syntax.If, first: int) -> None:
        for at in range(first, len(statement.branches)):
            condition, body = statement.branches[at]
            holds = self._holds(condition)
            if holds is None:
                self.either(partial(self.body, body), partial(self._if, statement, at + 1))
                return
            if holds:
                self.body(body)
                return
        self.set_status(0)

    def _case(self, choices: list[syntax.Choice], subject: str, line: int) -> None:
        for at, choice in enumerate(choices):
            tried = (self.expander.pattern(each) for each in choice.patterns)
            matches = any_of([patterns.matches(subject, pattern, self.budget) for pattern in tried])
            self.budget.step(len(choice.patterns))
            if matches is None:
                self.line = line
                chosen = partial(self._chosen, choices[at:], subject, line)
                self.either(chosen, partial(self._case, choices[at + 1 :], subject, line))
                return
            if matches:
                self._chosen(choices[at:], subject, line)
                return

    def _chosen(self, choices: list[syntax.Choice], subject: str, line: int) -> None:
        """Runs the first of these choices, and those that it falls through to."""
        for at, choice in enumerate(choices):
            self.body(choice.body)
            if choice.terminator == ";;&":
                with self.budget.nested():
                    self._case(choices[at + 1 :], subject, line)
            if choice.terminator != ";&":
                return

    def _round(self, body: list[Chain]) -> bool:
        """Runs a loop's body once, and tells whether the loop goes on."""
        since, goes_on = len(self.departures), True
        self.loops += 1
        try:
            with self.budget.repeating():
                self.body(body)
        except Jump as jump:
            if jump.way not in (Way.BREAK, Way.CONTINUE):
                raise
            if jump.levels > 1:
                jump.levels -= 1
                raise
            self.set_status(0)
            goes_on = jump.way is Way.CONTINUE
        finally:
            self.loops -= 1
        self.land(Way.CONTINUE, since)
        return goes_on

    def _for(self, loop: syntax.For) -> None:
        values = self.variables.find(ARGUMENTS).values if loop.values is None else []
        for word in loop.values or []:
            names_files = any(isinstance(part, Text) and not part.is_quoted and "*" in part.text for part in word)
            values += [holes.undecided(self.line)] if names_files else self.expander.fields([word])
        since = len(self.departures)
        self.set_status(0)
        for value in present(values):
            self.variables.set(loop.name, value)
            if not self._round(loop.body):
                break
        self.land(Way.BREAK, since)

    def _counting_for(self, loop: syntax.CountingFor) -> None:
        first, condition, step, *_ = [*holes.settled(self.expander.text(loop.header)).split(";"), "", ""]
        pending = [first]

        def holds() -> bool | None:
            calculate(pending.pop() if pending else step, self.variables)
            number = calculate(condition.strip() or "1", self.variables)
            return None if number is None else bool(number)

        self._repeat(holds, loop.body)

    def _repeat(self, holds: Callable[[], bool | None], body: list[Chain]) -> None:
        """Runs a loop until it ends, or until further rounds could tell nothing new."""
        since, line, exits = len(self.departures), self.line, self.possible_exits
        status: Status = 0
        for count in range(1, MAX_ROUNDS + 1):
            before, stdin = self.variables.snapshot(), self.stdin
            if (answer := holds()) is None:
                self.line, status = line, None
                self.either(partial(self._round, body), lambda: None)
            if not answer:
                break
            goes_on, status = self._round(body), self.status
            if not goes_on or (self.variables.all == before and self.stdin == stdin):
                break
            # It waits for something on the host, or never ends, so what its rounds change is not known.
            may_have_ended = len(self.departures) > since or self.possible_exits > exits
            if (may_have_ended and count >= _ROUNDS_OF_WAITING) or count == MAX_ROUNDS:
                self.variables.merge(before, line)
        self.set_status(status)
        self.land(Way.BREAK, since)
