"""Takes text, lists and mappings out of a YAML document, and names the key whose value is of another kind."""

import re
from typing import Any

import yaml

from ..findings import BadInput
from ..reading import parse_yaml
from . import holes
from .limits import Budget, check_count

_PIECE = re.compile(
    r"""(?P<blank>\s+)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*+)"|\\(.)|(?P<plain>[^\s'"\\]+)|(.)""", re.S
)
_TEXT_TO_GO = re.compile(r"(?i)on|off|yes|no|.*:.*|\d+-\d+-\d+")
# YAML allows no control characters, so noncharacters stand in for the marks of holes.
_HIDDEN, _RESTORED = str.maketrans("\0\1", "\ufdd0\ufdd1"), str.maketrans("\ufdd0\ufdd1", "\0\1")


def _wrong(key: str, kind: str) -> BadInput:
    return BadInput(f"{key} has the wrong kind of value. It must be {kind}.")


def text_of(value: Any, key: str) -> str:
    if isinstance(value, dict | list):
        raise _wrong(key, "text")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def mapping_of(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise _wrong(key, "a mapping")
    return {str(name): item for name, item in (value or {}).items()}


def list_of(value: Any, key: str) -> list[Any]:
    if not isinstance(value, list | None):
        raise _wrong(key, "a list")
    return value or []


def texts_of(value: Any, key: str) -> list[str]:
    return [text_of(each, f"an item of {key}") for each in list_of(value, key)]


def split_words(text: str, key: str, escapes: str | None = None) -> list[str]:
    """Splits a command that no shell sees: it has quotes and backslashes, and no expansions.

    `escapes` lists what a backslash escapes between double quotes, or is None for every character. This is
    shlex.split, whose time grows with the square of a word's length.
    """
    words: list[list[str]] = [[]]
    for match in _PIECE.finditer(text.replace("\\\n", " ")):
        blank, single, double, escaped, plain, stray = match.groups()
        if stray in ("'", '"'):
            raise BadInput(f"a quote in {key} is never closed.")
        if blank or (escaped == " " and not words[-1]):
            words.append([])
            check_count(len(words) - 2)
        elif double is not None:
            words[-1].append(re.sub(r"\\(.)" if escapes is None else rf"\\([{re.escape(escapes)}])", r"\1", double))
        else:
            words[-1].append(single or escaped or plain or "")
    return [_word(pieces) for pieces in words if pieces]


def _word(pieces: list[str]) -> str:
    word = "".join(pieces)
    if len(pieces) == 1 and holes.is_hole(word, holes.Kind.UNSET):
        return holes.absent(word[2:-1])
    return word


def parse_document(text: str, what: str) -> Any:
    """Parses YAML in which a script that wrote it may have left holes."""
    return _restored(parse_yaml(text.translate(_HIDDEN), what), Budget())


class _GoLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads plain values as programs in Go do, to which `on`, `no`, `8000:22` and dates are text."""

    def resolve(self, kind: type, value: str | None, implicit: tuple[bool, bool]) -> str:
        if kind is yaml.ScalarNode and value and _TEXT_TO_GO.fullmatch(value):
            return "tag:yaml.org,2002:str"
        return str(super().resolve(kind, value, implicit))


def reparsed_as_go_does(text: str) -> Any:
    """Parses YAML that `parse_document` has found to be valid and within the limits."""
    return _restored(yaml.load(text.translate(_HIDDEN), _GoLoader), Budget())


def before_operator(text: str) -> str:
    """Cuts a command at the first unquoted operator of a shell, as Compose does."""
    for match in _PIECE.finditer(text):
        if match["plain"] and (operator := re.search(r"[;&|<>]", match["plain"])):
            return text[: match.start() + operator.start()]
    return text


def _restored(value: Any, budget: Budget) -> Any:
    """Brings back the holes, and removes what YAML's escapes have made look like one."""
    if isinstance(value, dict):
        return {_restored(key, budget): _restored(item, budget) for key, item in value.items()}
    if isinstance(value, list):
        return [_restored(item, budget) for item in value]
    if isinstance(value, str | bytes):
        # Aliases can repeat a long text many times.
        budget.reserve(len(value))
    if isinstance(value, str) and not value.isprintable():
        return holes.intact(holes.cleaned(value).translate(_RESTORED))
    return value
