"""Brings the many ways of writing a flag to one, so that the same intent gives the same release."""

import math
import re
from typing import Any

from ..engines import Engine
from ..findings import BadInput
from ..kit import canonical
from ..reading import parse_json

_FLAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*(\.[\w+-]+)*")
_WORDS = {"true": True, "false": False}
# Linux refuses a longer argument.
MAX_BYTES = 100_000


class BrokenJson(BadInput):
    """A flag's JSON cannot be parsed. Unlike the other errors here, its text is a sentence of its own."""


def _number(value: Any) -> int | float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise BadInput(f"must be a number, and is {value!r}.")
    return int(number) if number.is_integer() else number


def _value(engine: Engine, flag: str, keys: list[str], value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, str) and value.lower() in _WORDS:
        value = _WORDS[value.lower()]
    if keys:
        try:
            return parse_json(value) if isinstance(value, str) else value
        except BadInput:
            return value
    if re.fullmatch(engine.numeric_flags, flag):
        return _number(value)
    # Other flags' text goes to the engine as it is, even if it looks like JSON.
    if isinstance(value, str) and re.fullmatch(engine.json_flags, flag) and re.search(r"[{}\":]", value):
        try:
            return parse_json(value)
        except BadInput as error:
            raise BrokenJson(error) from None
    return value


def normalise(engine: Engine, name: str, value: Any) -> tuple[str, list[str], Any]:
    """Return the long flag, the keys inside its JSON if the name is dotted, and the value.

    The text of a BadInput goes on from the flag's name.
    """
    flag, *keys = name.strip().lstrip("-").split(".")
    flag = flag.replace("_", "-")
    flag = engine.short_flags.get(flag, flag)
    if not _FLAG.fullmatch(".".join([flag, *keys])):
        raise BadInput("is not a flag's name. Write each flag as name: value.")
    if flag in engine.reserved and value is not None:
        raise BadInput(f"is set by sparkfleet. {engine.reserved[flag]}")
    value = _value(engine, flag, keys, value)
    if flag.startswith("no-") and (value is None or isinstance(value, bool)):
        # A flag that exists only as --no-x has no --x to turn into.
        flag, value = flag.removeprefix("no-"), False if value else None
    texts = as_text(value)
    if isinstance(texts, list) and any(
        "\0" in text or len(text.encode(errors="replace")) > MAX_BYTES for text in texts
    ):
        raise BadInput(f"must have no NUL character and at most {MAX_BYTES} bytes.")
    return flag, keys, value


def with_key(document: Any, keys: list[str], value: Any) -> Any:
    """Copy the JSON with one key changed, or removed by None."""
    if not keys:
        return value
    current = document if isinstance(document, dict) else {}
    changed = {**current, keys[0]: with_key(current.get(keys[0]), keys[1:], value)}
    return {key: item for key, item in changed.items() if key != keys[0] or item is not None} or None


def as_text(value: Any) -> bool | list[str]:
    """Write a value as the words that follow its flag. A switch has none, and stays true or false."""
    if isinstance(value, bool):
        return value
    try:
        return [
            str(item) if isinstance(item, str) else canonical(item)
            for item in (value if isinstance(value, list) else [value])
        ]
    except (TypeError, ValueError):
        raise BadInput("cannot be written as JSON. Put the value in quotes.") from None
