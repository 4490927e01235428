"""Works out what a few programs print that depend on nothing but their arguments and input. None means unknown."""

import posixpath
import re
import shlex
from collections.abc import Callable

from .. import holes
from . import patterns
from .expansion import present
from .words import unescaped

_MAX_SEQUENCE = 1000
_FORMAT = re.compile(r"(%[-0]?[0-9]{0,2}(?:\.[0-9]+)?.)", re.DOTALL)


def echo(arguments: list[str], _: str) -> str:
    options = ""
    words = present(arguments) or list(arguments)
    while words and re.fullmatch(r"-[neE]+", words[0]):
        options += words.pop(0)
    text = " ".join(words)
    return (unescaped(text) if "e" in options else text) + ("" if "n" in options else "\n")


def _formatted(conversion: str, value: str) -> str | None:
    if conversion == "%q":
        return shlex.quote(value)
    if conversion == "%b":
        return unescaped(value)
    if conversion == "%s" or (conversion.endswith("s") and not holes.has_hole(value)):
        return conversion % value
    if conversion.endswith("d") and "." not in conversion and re.fullmatch(r"(-?[1-9][0-9]{0,17}|0)?", value):
        return conversion % int(value or 0)
    return None


def printf(arguments: list[str], _: str) -> str | None:
    template, *values = arguments[arguments[:1] == ["--"] :] or [""]
    if len(template) * len(values) > 100_000:
        return None
    pieces, found, used = _FORMAT.split(template), [], 0
    while True:
        for at, piece in enumerate(pieces):
            if at % 2 == 0 or piece == "%%":
                found.append("%" if piece == "%%" else unescaped(piece))
                continue
            if (text := _formatted(piece, "".join(values[used : used + 1]))) is None:
                return None
            found.append(text)
            used += 1
        if not 0 < used < len(values):
            return "".join(found)


def _operands(arguments: list[str]) -> list[str]:
    return [each for each in arguments if not each.startswith("-")]


def basename(arguments: list[str], _: str) -> str | None:
    path, *suffix = _operands(arguments) or [""]
    name = posixpath.basename(path.rstrip("/")) or path[:1]
    if holes.has_hole(name) or {"-s", "-a"} & set(arguments):
        return name if holes.is_hole(name, holes.Kind.UNSET) else None
    return f"{name.removesuffix(''.join(suffix[:1])) or name}\n"


def dirname(arguments: list[str], _: str) -> str | None:
    path = "".join(_operands(arguments)[:1])
    if holes.has_hole(posixpath.basename(path)):
        return path if holes.is_hole(path, holes.Kind.UNSET) else None
    return f"{posixpath.dirname(path.rstrip('/') or path) or '.'}\n"


def realpath(arguments: list[str], _: str) -> str | None:
    """Gives a whole path as it is: it leads to the same file as what the host would make of it."""
    path = "".join(_operands(arguments)[:1])
    return f"{path}\n" if path.startswith(("/", holes.HOME, holes.PWD)) else None


def seq(arguments: list[str], _: str) -> str | None:
    if not 0 < len(arguments) <= 3 or not all(re.fullmatch(r"-?[0-9]{1,9}", each) for each in arguments):
        return None
    *before, last = map(int, arguments)
    first, step = [*before, 1, 1][:2]
    if not step or len(numbers := range(first, last + (1 if step > 0 else -1), step)) > _MAX_SEQUENCE:
        return None
    return "".join(f"{number}\n" for number in numbers)


def _characters(given: str) -> str:
    def between(match: re.Match[str]) -> str:
        return "".join(map(chr, range(ord(match[1]), ord(match[2]) + 1)))

    return re.sub(r"([ -~])-([ -~])", between, unescaped(patterns.with_ranges(given)))


def tr(arguments: list[str], text: str) -> str | None:
    if len(arguments) != 2 or holes.has_hole(text + "".join(arguments)) or len("".join(arguments)) > 100:
        return None
    old, new = map(_characters, arguments)
    if arguments[0] == "-d":
        return text.translate(dict.fromkeys(map(ord, new)))
    if arguments[0].startswith("-") and len(arguments[0]) > 1:
        return None
    return text.translate(str.maketrans(old, new.ljust(len(old), new[-1])[: len(old)])) if new else None


def cut(arguments: list[str], text: str) -> str | None:
    match = re.fullmatch(r"-d(.)-f([1-9][0-9]?)", "".join(arguments))
    if not match or holes.has_hole(text):
        return None
    at, lines = int(match[2]) - 1, text.splitlines()
    return "".join(f"{''.join(line.split(match[1])[at : at + 1]) if match[1] in line else line}\n" for line in lines)


UTILITIES: dict[str, Callable[[list[str], str], str | None]] = {
    each.__name__: each for each in (echo, printf, basename, dirname, realpath, seq, tr, cut)
} | {"readlink": realpath}
