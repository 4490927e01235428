"""Reads users' files and values within limits, so that a wrong file gets a message and not a hang."""

import contextlib
import itertools
import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from .findings import BadInput

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as stream:
            raw = stream.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    if len(raw) > limit:
        raise BadInput(f"{path} is larger than the limit of {limit >> 20} MiB.")
    try:
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not text. Save it as UTF-8.") from None


def client_key() -> str:
    """Return the API key with which this machine asks an endpoint."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not re.fullmatch(r"[ -~]*", key):
        raise BadInput("OPENAI_API_KEY must be one line of ASCII.")
    return key


def check_shape(value: Any, what: str) -> None:
    """Refuse a value that is too deep or too large. Aliases can make a small file huge, so it counts them unfolded."""
    pending, count = [(value, 0)], 0
    while pending:
        item, depth = pending.pop()
        count += 1
        if depth > MAX_DEPTH or count > MAX_VALUES:
            raise BadInput(f"{what} nests deeper than {MAX_DEPTH} levels or has more than {MAX_VALUES} values.")
        if isinstance(item, dict | list):
            pending += [(child, depth + 1) for child in (item.values() if isinstance(item, dict) else item)]


def _loader_for(empty: object) -> type:
    """Make a loader that gives `empty` where a value is left out, and None only where null is written."""

    class Loader(_LOADER):  # type: ignore[misc, valid-type]
        pass

    Loader.add_constructor("tag:yaml.org,2002:null", lambda _, node: None if node.value else empty)
    return Loader


def keys_left_empty(content: bytes) -> set[tuple[int, int]]:
    """Find the line and column, from 1, of each key in a YAML file that has nothing after its colon."""
    found = set()
    # JSON that is not also YAML has no such keys.
    with contextlib.suppress(yaml.YAMLError):
        for key, value in itertools.pairwise(yaml.parse(content, Loader=_LOADER)):
            is_empty = isinstance(value, yaml.ScalarEvent) and not (value.value or value.style or value.tag)
            if is_empty and key.start_mark:
                found.add((key.start_mark.line + 1, key.start_mark.column + 1))
    return found


def parse_yaml(text: str, what: str, empty: object = None) -> Any:
    """Parse one document. `empty` stands for each value that is left out."""
    try:
        depth = 0
        # By events first: building a very deep document overflows the parser's stack.
        for event in yaml.parse(text, Loader=_LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise BadInput(f"{what} nests deeper than {MAX_DEPTH} levels.")
        document = yaml.load(text, Loader=_LOADER if empty is None else _loader_for(empty))
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{what} is not valid YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{what} is not valid YAML: {str(error).splitlines()[0]}.") from None
    check_shape(document, what)
    return document


def parse_json(text: str) -> Any:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"broken JSON ({error.msg} at character {error.pos + 1}). Correct it, or write it as a YAML mapping."
        ) from None
    except (RecursionError, ValueError):
        raise BadInput(f"the JSON nests deeper than {MAX_DEPTH} levels, or has a number that is too long.") from None
    check_shape(document, "the JSON")
    return document
