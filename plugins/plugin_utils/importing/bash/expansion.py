"""Expands words as bash does: braces, parameters, substitutions and arithmetic, and then the splitting into fields."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .. import holes
from ..holes import Kind
from ..limits import check_count
from . import patterns
from .arithmetic import calculate
from .variables import ARGUMENTS, Variables
from .words import Arithmetic, Parameter, Substitution, Text, Word, literal

_BRACES = re.compile(r"\{(?:(-?\d{1,9})\.\.(-?\d{1,9})|([^{},]*,[^{}]*))\}")
_CASES: dict[str, Callable[[str], str]] = {
    "^^": str.upper,
    ",,": str.lower,
    "^": lambda text: text[:1].upper() + text[1:],
    ",": lambda text: text[:1].lower() + text[1:],
}


@dataclass(frozen=True, slots=True)
class _Piece:
    text: str
    is_quoted: bool
    # True for the result of an unquoted expansion.
    splits: bool = False


# Stands between two elements of an array.
_GAP = _Piece(" ", True)


def present(words: list[str]) -> list[str]:
    """Drops the words that an unset variable stands in for, which a shell does not have."""
    return [word for word in words if not holes.is_hole(word, Kind.ABSENT)]


def _alternatives(braces: re.Match[str]) -> list[str]:
    if braces[3] is not None:
        return braces[3].split(",")
    first, last = int(braces[1]), int(braces[2])
    check_count(abs(last - first))
    width = max(len(end) if re.match(r"-?0\d", end) else 0 for end in braces.group(1, 2))
    step = 1 if first <= last else -1
    return [str(number).zfill(width) for number in range(first, last + step, step)]


class Expander:
    def __init__(self, variables: Variables, output_of: Callable[[Substitution], str]) -> None:
        self.variables, self.budget, self.output_of = variables, variables.budget, output_of

    def text(self, word: Word) -> str:
        """Expands a word that is not split, such as an assignment's value."""
        return "".join(piece.text for piece in self._pieces(word))

    def pattern(self, word: Word, escape: Callable[[str], str] = patterns.escaped) -> str:
        """Expands a word to a pattern, in which what was quoted stands for itself."""
        pieces = [(holes.settled(piece.text), piece.is_quoted) for piece in self._pieces(word)]
        return "".join(escape(text) if is_quoted else text for text, is_quoted in pieces)

    def number(self, word: Word) -> int | None:
        return calculate(self.text(word), self.variables)

    def fields(self, words: list[Word]) -> list[str]:
        found: list[str] = []
        for word in words:
            if (text := literal(word)) and "{" not in text and not holes.has_hole(text):
                found.append(self.budget.made(text))
                continue
            for each in self._without_braces(word):
                found += self._split(self._pieces(each))
                check_count(len(found))
        self.budget.step(len(found))
        return found

    def _without_braces(self, word: Word) -> Iterator[Word]:
        for at, part in enumerate(word):
            if isinstance(part, Text) and not part.is_quoted and (braces := _BRACES.search(part.text)):
                with self.budget.nested():
                    for each in _alternatives(braces):
                        self.budget.step(len(word))
                        text = self.budget.made(part.text[: braces.start()] + each + part.text[braces.end() :])
                        yield from self._without_braces((*word[:at], Text(text), *word[at + 1 :]))
                return
        yield word

    @property
    def separators(self) -> str:
        given = self.variables.get("IFS")
        return " \t\n" if given is None else holes.cleaned(holes.PATTERN.sub("", given[:100]))

    def cut(self, text: str, most: int = 0) -> list[tuple[str, bool]]:
        """Cuts text at IFS. With each piece comes whether its separator ends a field even if that is empty."""
        blanks = re.escape("".join(mark for mark in self.separators if mark in " \t\n"))
        others = re.escape("".join(mark for mark in self.separators if mark not in " \t\n"))
        blank, other = (f"[{marks}]" if marks else "(?!)" for marks in (blanks, others))
        pieces = re.split(f"(?:{blank}+({other})?|({other}))(?:{blank})*", text, maxsplit=most)
        check_count(len(pieces) // 3)
        return [(pieces[at], any(pieces[at + 1 : at + 3])) for at in range(0, len(pieces), 3)]

    def _split(self, pieces: list[_Piece]) -> list[str]:
        found: list[str] = []
        current: list[str] = []
        is_kept = False

        def end_field(even_empty: bool) -> None:
            nonlocal current, is_kept
            text = "".join(current)
            if is_kept or even_empty or holes.settled(text):
                found.append(text)
            elif first := holes.PATTERN.match(text):
                found.append(holes.hole(Kind.ABSENT, first[2]))
            current, is_kept = [], False

        for piece in pieces:
            if piece is _GAP:
                end_field(False)
            elif piece.splits:
                *whole, (rest, _) = self.cut(piece.text)
                for text, even_empty in whole:
                    current.append(text)
                    end_field(even_empty)
                current.append(rest)
            else:
                current.append(piece.text)
                is_kept = is_kept or piece.is_quoted
        end_field(False)
        return found

    def _pieces(self, word: Word) -> list[_Piece]:
        found = []
        for part in word:
            if isinstance(part, Text):
                found.append(_Piece(self.budget.made(part.text), part.is_quoted))
                continue
            self.budget.step()
            if isinstance(part, Parameter):
                found += self._parameter(part)
            else:
                found.append(_Piece(self.budget.made(self._computed(part)), part.is_quoted, not part.is_quoted))
        return found

    def _computed(self, part: Arithmetic | Substitution) -> str:
        if isinstance(part, Substitution):
            return self.output_of(part).rstrip("\n")
        expression = self.text(part.expression)
        number = calculate(expression, self.variables)
        # A shell counts an unset variable as 0, but `$((GB * 1024))` is not meant to give 0.
        if number == 0 and re.search(r"[*/]", expression):
            for name in re.findall(r"(?<![\w#])[A-Za-z_]\w*", expression):
                if not self.variables.find(name).items:
                    return holes.hole(Kind.UNKNOWN, name)
        return holes.OUTPUT if number is None else str(number)

    def key(self, name: str, index: Word) -> str | None:
        """Gives the key that an array's index stands for, or None if that is unknown."""
        variable = self.variables.find(name)
        if variable.is_associative:
            key = holes.settled(self.text(index))
            return None if holes.has_hole(key) else key
        number = self.number(index)
        if number is not None and number < 0 and variable.items:
            number += int(variable.keys[-1]) + 1
        return None if number is None else str(number)

    def _values(self, part: Parameter) -> tuple[list[str], str]:
        """Looks a parameter up, and gives its values, and @ or * if it asks for all of an array."""
        name, index = part.name, literal(part.index or ())
        if name in ("@", "*"):
            return self.variables.find(ARGUMENTS).values, name
        if index in ("@", "*"):
            variable = self.variables.find(name)
            return variable.keys if part.prefix == "!" else variable.values, index
        if part.prefix == "!":
            name = holes.settled(self._single(name, None) or "")
        value = holes.OUTPUT if holes.has_hole(name) or not part.name else self._single(name, part.index)
        return [] if value is None else [value], ""

    def _single(self, name: str, index: Word | None) -> str | None:
        if name == "#":
            arguments = self.variables.find(ARGUMENTS).values
            self.budget.step(len(arguments) // 4)
            return _count(arguments)
        if re.fullmatch(r"[1-9][0-9]{0,8}", name):
            return self.variables.find(ARGUMENTS).items.get(str(int(name) - 1))
        key = "0" if index is None else self.key(name, index)
        return holes.OUTPUT if key is None else self.variables.find(name).items.get(key)

    def _parameter(self, part: Parameter) -> list[_Piece]:
        values, all_of = self._values(part)
        self.budget.step(len(values) // 4)
        self.budget.reserve(sum(map(len, values)))
        if part.prefix == "#":
            values, all_of = [_count(values) if all_of else _length("".join(values))], ""
        elif part.operator.endswith(("-", "=", "+", "?")):
            if (chosen := self._alternative(part, values)) is not None:
                return chosen
        elif part.operator == ":" and all_of:
            values = self._slice(part, values)
        elif part.operator or part.operand:
            values = [self._edited(part, value) for value in values]
        return self._as_pieces(part, values, all_of)

    def _as_pieces(self, part: Parameter, values: list[str], all_of: str) -> list[_Piece]:
        if all_of == "*" and part.is_quoted:
            values = [self.separators[:1].join(values)]
        elif not values and not all_of:
            values = [holes.unset(part.name)]
        pieces = [piece for value in values for piece in (_GAP, _Piece(value, part.is_quoted, not part.is_quoted))]
        return pieces[1:]

    def _alternative(self, part: Parameter, values: list[str]) -> list[_Piece] | None:
        """Does `${name:-word}` and its like, and gives None where the parameter's own value stands."""
        is_missing = holes.is_empty(" ".join(values)) if part.operator[0] == ":" else not values
        how, nothing = part.operator[-1], [_Piece("", part.is_quoted)]
        if is_missing is None or how == "?":
            return None
        if how == "+" and is_missing:
            is_array = part.name == "@" or literal(part.index or ()) == "@"
            return [] if is_array else nothing
        if how != "+" and not is_missing:
            return None
        return self._operand(part) or nothing

    def _operand(self, part: Parameter) -> list[_Piece]:
        with self.budget.nested():
            pieces = self._pieces(part.operand)
        if part.operator.endswith("=") and part.name.isidentifier():
            self.variables.set(part.name, "".join(piece.text for piece in pieces))
        return [each if each.is_quoted else _Piece(each.text, False, True) for each in pieces]

    def _bounds(self, part: Parameter, size: int) -> slice | None:
        start = self.number(part.operand)
        length = size if part.second is None else self.number(part.second)
        if start is None or length is None:
            return None
        if start < -size:
            return slice(0, 0)
        if start < 0:
            start += size
        return slice(start, start + length if length >= 0 else length)

    def _slice(self, part: Parameter, values: list[str]) -> list[str]:
        if part.name in ("@", "*"):
            values = [self.variables.get("0") or "", *values]
        bounds = self._bounds(part, len(values))
        return [holes.OUTPUT] if bounds is None else values[bounds]

    def _edited(self, part: Parameter, value: str) -> str:
        """Does the operators that trim, replace, cut or recase a value."""
        operator, edited = part.operator, None
        self.budget.step()
        if holes.is_hole(value, *Kind):
            return value
        if holes.is_unknown(value):
            return holes.OUTPUT
        if operator.startswith(("#", "%")):
            edited = patterns.trimmed(value, operator, self.pattern(part.operand), self.budget)
        elif operator.startswith("/"):
            new = self.text(part.second or ())
            edited = patterns.replaced(value, operator, self.pattern(part.operand), new, self.budget)
        elif operator == ":" and not holes.has_hole(value) and (bounds := self._bounds(part, len(value))):
            edited = value[bounds]
        elif operator in _CASES and not part.operand:
            edited = _CASES[operator](value)
        elif operator == "@" and literal(part.operand) == "Q":
            edited = shlex.quote(value)
        return holes.OUTPUT if edited is None else holes.intact(edited)


def _count(values: list[str]) -> str:
    if any(holes.is_hole(value, Kind.UNKNOWN) for value in values):
        return holes.OUTPUT
    return str(len(present(values)))


def _length(value: str) -> str:
    value = holes.settled(value)
    return holes.OUTPUT if holes.has_hole(value) else str(len(value))
