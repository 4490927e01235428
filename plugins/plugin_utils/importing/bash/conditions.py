"""Decides `[ ... ]` and `[[ ... ]]`. None means that only the host could tell, as with any question about a file."""

import operator
import re
from collections.abc import Callable

from .. import holes
from . import patterns
from .arithmetic import calculate
from .expansion import Expander
from .variables import numbered
from .words import Text, Word, literal

_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_BINARY = {*_NUMERIC, "=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef"}


def negated(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def any_of(answers: list[bool | None]) -> bool | None:
    if True in answers:
        return True
    return None if None in answers else False


class Condition:
    def __init__(self, words: list[Word], expander: Expander, is_double: bool) -> None:
        self.words, self.expander, self.is_double, self.at = words, expander, is_double, 0
        self.both, self.either = ("&&", "||") if is_double else ("-a", "-o")

    @classmethod
    def of_arguments(cls, arguments: list[str], expander: Expander) -> "Condition":
        """Makes the condition of `test` or `[`, whose words are expanded already."""
        return cls([(Text(holes.settled(each)),) for each in arguments], expander, is_double=False)

    def decide(self) -> bool | None:
        answer = self._disjunction()
        # A shell fails a test that it cannot read.
        return answer if self.at == len(self.words) else False

    def _peek(self, ahead: int = 0) -> str | None:
        at = self.at + ahead
        return literal(self.words[at]) if at < len(self.words) else None

    def _take(self, text: str) -> bool:
        is_there = self._peek() == text
        self.at += is_there
        return is_there

    def _disjunction(self) -> bool | None:
        answers = [self._conjunction()]
        while self._take(self.either):
            answers.append(self._conjunction())
        return any_of(answers)

    def _conjunction(self) -> bool | None:
        failures = [negated(self._term())]
        while self._take(self.both):
            failures.append(negated(self._term()))
        return negated(any_of(failures))

    def _term(self) -> bool | None:
        left = len(self.words) - self.at
        if left >= 3 and (sign := self._peek(1)) in _BINARY:
            self.at += 3
            return self._comparison(self.words[self.at - 3], sign, self.words[self.at - 1])
        with self.expander.budget.nested():
            if left >= 2 and self._take("!"):
                return negated(self._term())
            if left >= 2 and self._take("("):
                answer = self._disjunction()
                return answer if self._take(")") else False
        if left >= 2 and re.fullmatch(r"-[a-zA-Z]", question := self._peek() or ""):
            self.at += 2
            return self._question(question, self.expander.text(self.words[self.at - 1]))
        if not left:
            return False
        self.at += 1
        return negated(holes.is_empty(self.expander.text(self.words[self.at - 1])))

    def _question(self, sign: str, text: str) -> bool | None:
        if sign == "-z":
            return holes.is_empty(text)
        if sign == "-n":
            return negated(holes.is_empty(text))
        if sign == "-v":
            return self.expander.variables.get(text) is not None if text.isidentifier() else None
        return False if holes.is_empty(text) else None

    def _comparison(self, left: Word, sign: str, right: Word) -> bool | None:
        expander = self.expander
        text = holes.settled(expander.text(left))
        if sign in ("=", "==", "!="):
            pattern = expander.pattern(right) if self.is_double else patterns.escaped(expander.text(right))
            answer = patterns.matches(text, pattern, expander.budget)
            return negated(answer) if sign == "!=" else answer
        if sign == "=~":
            groups = patterns.groups(text, expander.pattern(right, re.escape), expander.budget)
            expander.variables.set_items("BASH_REMATCH", numbered([holes.OUTPUT] * 10 if groups is None else groups))
            return None if groups is None else bool(groups)
        other = holes.settled(expander.text(right))
        if holes.has_hole(text + other) or sign in ("-nt", "-ot", "-ef"):
            return None
        if sign in _NUMERIC:
            return self._numeric(text, sign, other)
        return text < other if sign == "<" else text > other

    def _numeric(self, left: str, sign: str, right: str) -> bool | None:
        if not self.is_double:
            are_numbers = all(re.fullmatch(r" *[-+]?[0-9]{1,19} *", each) for each in (left, right))
            return are_numbers and _NUMERIC[sign](int(left), int(right))
        first, second = (calculate(each, self.expander.variables) for each in (left, right))
        return None if first is None or second is None else _NUMERIC[sign](first, second)
