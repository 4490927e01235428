"""Splits pasted shell text into commands and words. Nothing is run, and this machine's environment is not read."""

import re
from collections.abc import Iterator

from ..findings import BadInput
from ..reading import MAX_BYTES

# Stands before whatever only a real shell could have filled in, such as $HOME or $(pwd).
UNKNOWN = "\0"
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_VARIABLE = re.compile(
    r"\$(?:(?P<bare>[A-Za-z_]\w*|[\d@*])|\{(?P<name>\w+)(?:(?P<how>:?[-=?+])(?P<word>(?:[^{}]|\{[^{}]*\})*)|[^}]*)\})",
    re.ASCII,
)
_COMMAND = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)|`[^`\n]*`")
_BLANK = r"[^\S\n]"
_PROMPT = re.compile(
    rf"{_BLANK}*(?:(?:\([\w.-]+\) )?(?:\[?[\w.-]+@[\w.-]+[^\n$#]{{0,200}}[$#]|PS [^\n>]{{0,200}}>|[$%>\u276f]) )?"
)
_FENCE = re.compile(rf"{_BLANK}*(?:```|~~~).*")
# Blogs leave spaces and comments after the backslash, and comments between the lines.
_CONTINUATION = re.compile(rf"(?:\\|(?<=\s)[`^])(?:{_BLANK}+#.*|{_BLANK}*)\n(?:{_BLANK}*#.*\n)*(?:> )?")
_FLAG_ON_NEXT_LINE = re.compile(rf"\n(?:{_BLANK}*(?:#.*)?\n)*(?={_BLANK}*--?[A-Za-z])")
_REDIRECTION = re.compile(rf"(?:\d?>>?|&>>?|<)(?:&[\d-]|{_BLANK}*[^\s;|&<>]+(?![^\s;|&]))")
_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?.*?\n\s*\1(?=\n|$)", re.DOTALL)
_PLAIN = re.compile(r"[\w/.,:=+@%-]+")
_CURLY = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_SEPARATOR = "\1"


def shown(word: str) -> str:
    return word.replace(UNKNOWN, "")


def _value(match: re.Match[str], variables: dict[str, str], depth: int) -> str:
    name, how = match["bare"] or match["name"], (match["how"] or "")[-1:]
    known = variables.get(name)
    if how == "+" or (how in ("-", "=") and not known):
        word = "" if how == "+" and not known else re.sub(r"^(['\"])(.*)\1$", r"\2", match["word"])
        return expand(word, variables, depth + 1) if depth < 4 else UNKNOWN + word
    return f"{UNKNOWN}${name}" if known is None else known


def expand(text: str, variables: dict[str, str], depth: int = 0) -> str:
    return _VARIABLE.sub(lambda match: _value(match, variables, depth), text)


class _Reader:
    def __init__(self, text: str, variables: dict[str, str]) -> None:
        self.text, self.at, self.variables = text.replace(UNKNOWN, "").replace(_SEPARATOR, ""), 0, variables
        self.budget = 4 * MAX_BYTES

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def substitution(self) -> str | None:
        if self.take(_COMMAND):
            # Without its text, which could hold a secret.
            return UNKNOWN + ("$PWD" if self.text[: self.at].endswith(("$(pwd)", "`pwd`")) else "$(...)")
        if not (match := self.take(_VARIABLE)):
            return None
        self.budget -= len(value := _value(match, self.variables, 0)) + 1
        if self.budget < 0:
            raise BadInput("its variables grow beyond the limit of 4 MiB.")
        return value

    def quoted(self) -> str:
        opening, start = self.text[self.at], self.at
        if opening != '"':
            closing = {"'": "'", "\u2018": "\u2019", "\u201c": "\u201d"}[opening]
            if (end := self.text.find(closing, start + 1)) >= 0:
                self.at, inner = end + 1, self.text[start + 1 : end]
                return inner if opening == "'" else inner.translate(_CURLY)
        else:
            parts, self.at = [], start + 1
            while self.at < len(self.text):
                if (value := self.substitution()) is not None:
                    parts.append(value)
                    continue
                mark, following = self.text[self.at], self.text[self.at + 1 : self.at + 2]
                is_escape = mark == "\\" and following in ("$", "`", '"', "\\", "\n")
                self.at += 1 + is_escape
                if mark == '"':
                    return "".join(parts)
                parts.append(following.strip("\n") if is_escape else mark)
        # An apostrophe in the prose around a command.
        if start and self.text[start - 1].isalpha() and opening == "'":
            self.at = start + 1
            return opening
        raise BadInput(f"the quote on line {self.text.count(chr(10), 0, start) + 1} is never closed.")

    def word(self) -> list[str]:
        """Several if a variable falls apart, and none if it is empty."""
        parts: list[str] = []
        is_quoted = False
        while self.at < len(self.text) and not ((mark := self.text[self.at]).isspace() or mark in ";&|"):
            if match := self.take(_PLAIN):
                parts.append(match[0])
            elif self.text.startswith("\\\n", self.at) and self.text[self.at + 2 : self.at + 3].isalnum():
                self.at += 2
            elif _CONTINUATION.match(self.text, self.at):
                break
            elif mark in "'\"\u2018\u201c":
                parts.append(self.quoted())
                is_quoted = True
            elif mark == "(" and re.fullmatch(r"\w+=", "".join(parts)):
                self.at += 1
                parts.append(_SEPARATOR.join(self.words(until=")")))
                return ["".join(parts)]
            elif mark == ")" and self.closing:
                break
            elif (value := self.substitution()) is not None:
                is_value = ASSIGNMENT.match("".join(parts))
                parts.append(value if is_value else re.sub(r"\s+", _SEPARATOR, value))
            else:
                at_start = not parts or parts[-1].endswith("=")
                typed = {"\u2013": "--", "\u2014": "--", "~": f"{UNKNOWN}$HOME"}.get(mark, mark) if at_start else mark
                parts.append(self.text[self.at + 1 : self.at + 2] if mark == "\\" else typed)
                self.at += 1 + (mark == "\\")
        pieces = "".join(parts).split(_SEPARATOR)
        return [piece for piece in pieces if piece or is_quoted]

    closing = ""

    def words(self, until: str = "") -> list[str]:
        """One command's, or one array's."""
        if until and self.closing:
            raise BadInput("it has an array within an array.")
        found: list[str] = []
        self.closing = until
        while self.at < len(self.text):
            mark = self.text[self.at]
            if self.take(_CONTINUATION) or (found and self.take(_FLAG_ON_NEXT_LINE)):
                continue
            if self.take(_HERE_DOCUMENT) or self.take(_REDIRECTION):
                continue
            if mark == "#":
                self.at = end if (end := self.text.find("\n", self.at)) >= 0 else len(self.text)
            elif mark == until if until else mark in "\n;&|":
                self.at += 1
                break
            elif mark.isspace() or mark in ";&|":
                self.at += 1
            else:
                found += self.word()
        self.closing = ""
        return found


def code(text: str) -> str:
    """Of a page in Markdown, only what is between the fences."""
    pieces = re.split(rf"(?m)^{_FENCE.pattern}$", text)
    return "\n".join(pieces[1::2]) if len(pieces) > 2 else "\n".join(pieces)


def commands(text: str, variables: dict[str, str], exported: dict[str, str]) -> Iterator[list[str]]:
    """Assignments change `variables` and `exported` as they come."""
    reader = _Reader(text, variables)
    while reader.at < len(reader.text):
        if not reader.at or reader.text[reader.at - 1] == "\n":
            reader.take(_PROMPT)
        words = reader.words()
        exports = words[:1] == ["export"]
        rest = words[1:] if words[:1] in (["export"], ["local"], ["readonly"]) else words
        if exports or all(map(ASSIGNMENT.fullmatch, rest)):
            for name, has_value, value in (word.partition("=") for word in rest):
                variables |= {name: value} if has_value else {}
                exported |= {name: variables[name]} if name in variables and (exports or name in exported) else {}
        else:
            yield words
