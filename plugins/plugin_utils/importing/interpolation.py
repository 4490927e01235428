"""Fills in variables as the Compose specification says, and reads the `.env` files that set them."""

import re

from ..findings import BadInput
from . import holes
from .bash.words import unescaped
from .limits import Budget

_MARK = re.compile(r"\$\$|\$(?P<bare>[A-Za-z_]\w*)|\$\{(?:(?P<name>[A-Za-z_]\w*)(?P<how>:?[-+?]|\}))?|[{}]", re.ASCII)
_LINE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*[=:][ \t]*"""
    r"""(?:'(?P<single>(?:[^'\\]|\\.)*+)'|"(?P<double>(?:[^"\\]|\\.)*+)"|(?P<plain>[^\n]*))""",
    re.MULTILINE | re.DOTALL,
)


class Interpolator:
    def __init__(self, variables: dict[str, str], budget: Budget) -> None:
        self.variables, self.budget = variables, budget

    def fill(self, text: str) -> str:
        return self._until_brace(text, 0, is_inner=False)[0]

    def _until_brace(self, text: str, at: int, is_inner: bool) -> tuple[str, int]:
        """Fills in up to the end, or up to the brace that closes a default, and tells where it has stopped."""
        pieces, braces = [], 0
        while match := _MARK.search(text, at):
            self.budget.step()
            pieces.append(text[at : match.start()])
            at, mark = match.end(), match[0]
            if mark == "}" and is_inner and not braces:
                return "".join(pieces), at
            if mark in ("{", "}", "$$"):
                braces += (mark == "{") - (mark == "}")
                pieces.append(mark[0])
            elif match["bare"] or match["how"] == "}":
                pieces.append(self._value(match["bare"] or match["name"], "", ""))
            elif match["name"]:
                with self.budget.nested():
                    word, at = self._until_brace(text, at, is_inner=True)
                pieces.append(self._value(match["name"], match["how"], word))
            else:
                raise BadInput("it has a ${...} that Compose does not accept. Write $$ for a dollar sign of the shell.")
        if is_inner:
            raise BadInput("a ${ in it is never closed.")
        return "".join(pieces) + text[at:], len(text)

    def _value(self, name: str, how: str, word: str) -> str:
        value = self.variables.get(name)
        is_missing = value is None or (how.startswith(":") and not holes.settled(value))
        if how.endswith("+"):
            return "" if is_missing else word
        if how.endswith("-") and is_missing:
            return word
        return holes.unset(name) if value is None else self.budget.made(value)


def read_env_file(text: str, outer: dict[str, str], budget: Budget) -> dict[str, str]:
    """Reads lines of NAME=VALUE, whose values may use the outer variables, and failing that those of earlier lines."""
    found: dict[str, str] = {}
    interpolator = Interpolator(dict(outer), budget)
    budget.step(len(outer) // 20)
    for match in _LINE.finditer(text):
        budget.step()
        if match["single"] is not None:
            value = match["single"].replace("\\'", "'")
        elif match["double"] is not None:
            value = interpolator.fill(unescaped(match["double"].replace("\\$", "$$")))
        else:
            value = interpolator.fill(match["plain"].partition(" #")[0].strip())
        found[match["name"]] = value
        interpolator.variables[match["name"]] = outer.get(match["name"], value)
    return found


def filled(text: str) -> str:
    """Fills in a value of a recipe, with nothing set but the home folder. Other expansions make it unknown."""
    try:
        return Interpolator({"HOME": holes.HOME}, Budget(len(text))).fill(text)
    except BadInput:
        return holes.OUTPUT
