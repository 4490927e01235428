"""Matches a shell's patterns and regular expressions in bounded time. None means that the answer is unknown."""

import fnmatch
import re
import warnings

from .. import holes
from ..limits import Budget

_CLASSES = {
    "[:digit:]": "0-9",
    "[:alpha:]": "a-zA-Z",
    "[:alnum:]": "a-zA-Z0-9",
    "[:upper:]": "A-Z",
    "[:lower:]": "a-z",
    "[:xdigit:]": "0-9a-fA-F",
    "[:space:]": " \t\n\r",
    "[:blank:]": " \t",
}
_MAX_PATTERN = 1000
_MAX_TRIES = 10_000_000


def escaped(text: str) -> str:
    """Makes a pattern that matches only this text."""
    return re.sub(r"[*?\[]", r"[\g<0>]", text)


def with_ranges(pattern: str) -> str:
    """Writes classes such as [:digit:] as ranges."""
    return re.sub(r"\[:[a-z]+:\]", lambda name: _CLASSES.get(name[0], name[0]), pattern)


def _compiled(expression: str) -> re.Pattern[str] | None:
    with warnings.catch_warnings():
        # Python warns of sets such as [[a], which may come to mean something else to it.
        warnings.simplefilter("ignore")
        try:
            return re.compile(expression)
        except (re.error, OverflowError):
            return None


def _glob(pattern: str, text: str, tries: int, budget: Budget) -> re.Pattern[str] | None:
    if len(pattern) > _MAX_PATTERN or holes.has_hole(pattern):
        return None
    budget.step(len(pattern) // 4 + tries // 20 + tries * len(text) * len(pattern) // 20_000)
    return _compiled(fnmatch.translate(with_ranges(pattern).replace("[^", "[!")))


def matches(text: str, pattern: str, budget: Budget) -> bool | None:
    text, pattern = holes.settled(text), holes.settled(pattern)
    if pattern == "*" or (text == pattern and not holes.is_unknown(text) and "[" not in text):
        return True
    if holes.has_hole(text) or not (glob := _glob(pattern, text, 1, budget)):
        return None
    return bool(glob.match(text))


def trimmed(text: str, operator: str, pattern: str, budget: Budget) -> str | None:
    """Does `${text#pattern}`, and the same for ##, % and %%."""
    if not (glob := _glob(pattern, text, len(text), budget)):
        return None
    cuts = range(len(text) + 1)
    for cut in cuts if operator in ("#", "%%") else reversed(cuts):
        if operator[0] == "#" and glob.match(text, 0, cut):
            return text[cut:]
        if operator[0] == "%" and glob.match(text, cut):
            return text[:cut]
    return text


def replaced(text: str, operator: str, pattern: str, new: str, budget: Budget) -> str | None:
    """Does `${text/pattern/new}`, and the same for //, /# and /%."""
    budget.reserve(len(new) * (len(text) if operator == "//" else 1))
    if operator in ("/#", "/%"):
        rest = trimmed(text, operator[1] * 2, pattern, budget)
        if rest is None or (rest == text and pattern.strip("*")):
            return rest
        return new + rest if operator == "/#" else rest + new
    if not re.search(r"[*?\[\x00]", pattern):
        return text.replace(pattern, new, -1 if operator == "//" else 1) if pattern else text
    glob = _glob(pattern, text, len(text) ** 2 // 2, budget)
    return _with_matches_replaced(text, glob, new, only_first=operator == "/") if glob else None


def _with_matches_replaced(text: str, glob: re.Pattern[str], new: str, only_first: bool) -> str:
    if not text:
        return new if glob.match(text) else text
    pieces, at = [], 0
    while at < len(text):
        end = next((end for end in range(len(text), at, -1) if glob.match(text, at, end)), None)
        pieces.append(text[at] if end is None else new)
        at = end or at + 1
        if end and only_first:
            break
    return "".join(pieces) + text[at:]


def groups(text: str, expression: str, budget: Budget) -> list[str] | None:
    """Does `[[ text =~ expression ]]`, and gives the match and its groups, or an empty list."""
    if holes.has_hole(text + expression) or len(expression) > _MAX_PATTERN or re.search(r"\)[*+{]|\(\?", expression):
        return None
    # Python's search backtracks, so its worst case is estimated first.
    repeats = len(re.findall(r"[*+{]", expression)) + (not expression.startswith("^"))
    tries = (len(text) + 1) ** repeats * 2 ** len(re.findall(r"[?|]", expression))
    if tries > _MAX_TRIES or not (compiled := _compiled(with_ranges(expression))):
        return None
    budget.step(len(expression) + tries // 5000)
    match = compiled.search(text)
    return [match[0], *match.groups("")] if match else []
