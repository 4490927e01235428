"""Reads one word into its quoted text and its expansions.

tree-sitter-bash is not asked for this: it splits `$A/$B/c` in two, and misreads backticks and `${A:$B:$C}`.
"""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass

from ...findings import BadInput
from .. import holes
from ..limits import Budget
from . import pasted


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    is_quoted: bool = False


@dataclass(frozen=True, slots=True)
class Parameter:
    """Stands for `${PREFIX NAME [INDEX] OPERATOR OPERAND / SECOND}`."""

    name: str
    is_quoted: bool
    prefix: str = ""
    index: Word | None = None
    operator: str = ""
    operand: Word = ()
    second: Word | None = None


@dataclass(frozen=True, slots=True)
class Substitution:
    script: str
    is_quoted: bool
    line: int


@dataclass(frozen=True, slots=True)
class Arithmetic:
    expression: Word
    is_quoted: bool


Part = Text | Parameter | Substitution | Arithmetic
Word = tuple[Part, ...]

WORD_END = re.compile(r"[\s;&|<>()]")
HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:[^\s;&|<>()'"]|'[^'\n]*'|"[^"\n]*")+)""")
_ORDINARY = re.compile(r"""[^\s;&|<>()'"\\$`{}\[\]/:\u2018\u201c]+|.""", re.DOTALL)
_NAME = re.compile(r"[A-Za-z_]\w*|[0-9@*#?$!-]", re.ASCII)
_BRACED_NAME = re.compile(r"([#!](?=[\w@*]))?([A-Za-z_]\w*|[0-9]{1,9}|[@*#?$!-]|)", re.ASCII)
_OPERATOR = re.compile(r":?[-=?+]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@]|")
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_ANSI_STRING = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[0-7]{1,3}|[abefnrtv\\'\"])")
_CONTROLS = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True))
_QUOTE, _BRACE, _BRACKET, _PARENTHESIS, _SLASH, _COLON, _NEVER = map(
    re.compile, ('"', r"\}", r"\]", r"[()]", r"[/}]", r"[:}]", r"(?!)")
)
_REST_OF_LINE = re.compile(r".*")


def unescaped(text: str) -> str:
    """Resolves escapes as C has them, such as \\n."""

    def character(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "xu":
            return holes.cleaned(chr(int(code[1:], 16)))
        if code.isdigit():
            return holes.cleaned(chr(int(code, 8)))
        return _CONTROLS.get(code, code)

    return _ESCAPE.sub(character, text)


def literal(word: Word) -> str | None:
    """Gives the word's text if it has no quote and no expansion."""
    if len(word) == 1 and isinstance(word[0], Text) and not word[0].is_quoted:
        return word[0].text
    return None


def _joined(parts: list[Part]) -> Word:
    """Joins neighbouring pieces of text that are quoted alike."""
    found: list[Part] = []
    run: list[str] = []
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        if not isinstance(part, Text):
            found.append(part)
            continue
        run.append(part.text)
        if not isinstance(following, Text) or following.is_quoted != part.is_quoted:
            found.append(Text("".join(run), part.is_quoted))
            run = []
    return tuple(found)


class WordReader:
    def __init__(self, text: str, budget: Budget, first_line: int = 1) -> None:
        self.text, self.at, self.budget = text, 0, budget
        self._counted, self._line = 0, first_line

    @property
    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at) - self.text.count("\n", self.at, self._counted)
        self._counted = self.at
        return self._line

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def take_text(self, text: str) -> bool:
        if is_there := self.text.startswith(text, self.at):
            self.at += len(text)
        return is_there

    def close(self, mark: str, what: str, line: int) -> None:
        if not self.take_text(mark):
            raise BadInput(f"the {what} on line {line} is never closed.")

    def word(self, end: re.Pattern[str] = WORD_END) -> Word:
        """Reads unquoted text up to the first place where `end` matches."""
        parts: list[Part] = []
        while self.at < len(self.text):
            if end is WORD_END and (placeholder := self.take(pasted.PLACEHOLDER)):
                parts.append(Text(holes.unset(placeholder[1])))
            elif end.match(self.text, self.at) or (end is WORD_END and self._is_at_broken_continuation()):
                break
            else:
                parts += self._unquoted()
        return _joined(parts)

    def _is_at_broken_continuation(self) -> bool:
        if self.text[self.at] != "\\" or not (match := pasted.CONTINUATION.match(self.text, self.at)):
            return False
        return bool(match["after"]) or self.text.startswith(("--", "> ", "#"), match.end())

    def _unquoted(self) -> list[Part]:
        self.budget.step()
        mark, line = self.text[self.at], self.line
        if self.take(pasted.APOSTROPHE):
            return [Text("'")]
        if mark == "'" or mark in pasted.CURLY_QUOTES:
            closing, start = pasted.CURLY_QUOTES.get(mark, mark), self.at + 1
            self.at = max(self.text.find(closing, start), self.at + 1)
            inner = self.text[start : self.at]
            self.close(closing, "quote", line)
            return [Text(inner if mark == "'" else inner.translate(pasted.STRAIGHTENED), True)]
        if self.take_text('"') or self.take_text('$"'):
            inside = self.quoted(_QUOTE)
            self.close('"', "quote", line)
            return list(inside) or [Text("", True)]
        if match := self.take(_ANSI_STRING):
            return [Text(unescaped(match[1]), True)]
        if mark == "\\":
            escaped = self.text[self.at + 1 : self.at + 2]
            self.at += 1 + len(escaped)
            return [Text(escaped, True)] if escaped.strip("\n") else []
        return [self._expansion_or_text(is_quoted=False)]

    def quoted(self, end: re.Pattern[str] = _NEVER, escapes: str = '$`"\\') -> Word:
        """Reads text as between double quotes, up to the first place where `end` matches."""
        parts: list[Part] = []
        while self.at < len(self.text) and not end.match(self.text, self.at):
            self.budget.step()
            mark, following = self.text[self.at], self.text[self.at + 1 : self.at + 2]
            if mark == "\\" and following and following in f"{escapes}\n":
                parts.append(Text(following.strip("\n"), True))
                self.at += 2
            elif mark == '"' and end is _BRACE:
                parts += self._unquoted()
            else:
                parts.append(self._expansion_or_text(is_quoted=True))
        return _joined(parts)

    def _expansion_or_text(self, is_quoted: bool) -> Part:
        mark, line = self.text[self.at], self.line
        if mark == "`" and (match := self.take(_BACKTICKS)):
            return Substitution(re.sub(r"\\([$`\\])", r"\1", match[1]), is_quoted, line)
        if mark != "$":
            match = self.take(_ORDINARY)
            return Text(match[0] if match else "", is_quoted)
        self.at += 1
        if match := self.take(_NAME):
            return Parameter(match[0], is_quoted)
        with self.budget.nested():
            if self.take_text("{"):
                return self._braced(is_quoted)
            if self.take_text("(("):
                return Arithmetic(self.arithmetic(), is_quoted)
            if self.take_text("("):
                return Substitution(self.script_in_parentheses(), is_quoted, line)
        return Text("$", is_quoted)

    def _braced(self, is_quoted: bool) -> Parameter:
        line, head, index, second = self.line, self.take(_BRACED_NAME), None, None
        if self.take_text("["):
            index = self.word(_BRACKET)
            self.close("]", "[", line)
        match = self.take(_OPERATOR)
        assert head
        assert match
        operator = match[0]
        if operator == ":" or operator.startswith("/"):
            operand = self.word(_COLON if operator == ":" else _SLASH)
            if self.take_text(operator[0]):
                second = self.word(_BRACE)
        elif is_quoted and operator.endswith(("-", "=", "?", "+")):
            operand = self.quoted(_BRACE, '$`"\\}')
        else:
            operand = self.word(_BRACE)
        self.close("}", "${", line)
        return Parameter(head[2], is_quoted, head[1] or "", index, operator, operand, second)

    def arithmetic(self) -> Word:
        """Reads from after `((` to after its `))`."""
        parts: list[Part] = []
        line, depth = self.line, 0
        while True:
            parts += self.quoted(_PARENTHESIS)
            if self.take_text("("):
                parts.append(Text("(", True))
                depth += 1
                self.budget.check_depth(depth)
            elif depth and self.take_text(")"):
                parts.append(Text(")", True))
                depth -= 1
            else:
                self.close("))", "((", line)
                return _joined(parts)

    def script_in_parentheses(self) -> str:
        """Reads from after `$(` to after its `)`, and gives the text between them."""
        start, line, depth, cases = self.at, self.line, 0, 0
        documents: deque[re.Match[str]] = deque()
        while self.at < len(self.text) and not (self.text[self.at] == ")" and not depth and not cases):
            mark = self.text[self.at]
            if self.take_text("<<<") or self.take(pasted.CONTINUATION):
                continue
            if document := self.take(HERE_DOCUMENT):
                documents.append(document)
            elif mark == "#":
                self.take(_REST_OF_LINE)
            elif WORD_END.match(mark):
                self.at += 1
                depth = max(depth + (mark == "(") - (mark == ")"), 0)
                while mark == "\n" and documents:
                    self.here_document(documents.popleft())
            else:
                is_first = self.text[max(start, self.at - 40) : self.at].rstrip(" \t")[-1:] in ("", *";&|(\n")
                name = literal(self.word())
                cases = max(cases + (name == "case" and is_first) - (name == "esac"), 0)
        script = self.text[start : self.at]
        self.close(")", "$(", line)
        return script

    def here_document(self, opening: re.Match[str]) -> Word:
        """Reads the lines of the here-document that this match of HERE_DOCUMENT has opened."""
        delimiter, lines, first_line = re.sub(r"""['"\\]""", "", opening[2]), [], self.line
        while self.at < len(self.text) and (match := self.take(_REST_OF_LINE)):
            self.take_text("\n")
            line = match[0].lstrip("\t") if opening[1] else match[0]
            if line.rstrip() == delimiter:
                break
            lines.append(f"{line}\n")
        if delimiter != opening[2]:
            return (Text("".join(lines), True),)
        return WordReader("".join(lines), self.budget, first_line).quoted(escapes="$`\\")
