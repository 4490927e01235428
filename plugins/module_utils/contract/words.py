"""The base of all enums, and the type of data that has no fixed keys."""

from collections.abc import Callable
from enum import Enum
from typing import Any

# Data whose keys are not ours to fix: an engine's arguments, a third party's JSON, Ansible's variables.
FreeForm = dict[str, Any]
# Takes a line of progress.
Say = Callable[[str], None]


class Word(str, Enum):
    """An enum that is stored and printed as its value. Loaded JSON has the plain text, so compare with ==, not `is`."""

    __str__ = str.__str__
    __format__ = str.__format__  # type: ignore[assignment]
