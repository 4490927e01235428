"""Marks the places in a word that the text does not settle, so that they travel with the word into a warning.

A hole is NUL, its kind, a label and SOH. Nothing in it is special to a shell, so it survives `eval` and `bash -c`.
"""

import re
from enum import Enum


class Kind(Enum):
    # A variable that nothing sets. It is empty, but its author may expect the user to set it.
    UNSET = "e"
    # The same, where it leaves no word or variable behind.
    ABSENT = "a"
    # The home folder or the working folder.
    FOLDER = "f"
    # What only the host could tell.
    UNKNOWN = "u"


PATTERN = re.compile(r"\x00([eafu])(\w*)\x01")
_EMPTY = re.compile(r"\x00[ea]\w*\x01")


def hole(kind: Kind, label: str) -> str:
    return f"\0{kind.value}{label}\1"


HOME, PWD = hole(Kind.FOLDER, "HOME"), hole(Kind.FOLDER, "PWD")
# Without the command's text, which could hold a secret.
OUTPUT = hole(Kind.UNKNOWN, "")


def unset(name: str) -> str:
    return hole(Kind.UNSET, re.sub(r"\W", "_", name))


def absent(name: str) -> str:
    return hole(Kind.ABSENT, re.sub(r"\W", "_", name))


def undecided(line: int) -> str:
    """Makes the hole for a value that the script chooses on this line, by something that only the host knows."""
    return hole(Kind.UNKNOWN, str(line))


def cleaned(text: str) -> str:
    """Removes from a user's text the characters that holes are made of."""
    return text.replace("\0", "").replace("\1", "")


def has_hole(text: str) -> bool:
    return "\0" in text


def is_hole(text: str, *kinds: Kind) -> bool:
    """Tells whether the text is a single hole of one of these kinds."""
    match = PATTERN.fullmatch(text)
    return bool(match and Kind(match[1]) in kinds)


def is_unknown(text: str) -> bool:
    return f"\0{Kind.UNKNOWN.value}" in text


def settled(text: str) -> str:
    """Gives the text as a shell has it, in which unset variables are empty."""
    return _EMPTY.sub("", text)


def is_empty(text: str) -> bool | None:
    """Tells whether a shell finds the text empty, or None if that is unknown."""
    text = settled(text)
    if not text:
        return True
    if is_unknown(text) and not PATTERN.sub("", text):
        return None
    return False


def _described(match: re.Match[str]) -> str:
    if Kind(match[1]) is Kind.UNKNOWN and match[2].isdigit():
        return f"$(what line {match[2]} decides on the host)"
    return f"${match[2] or '(...)'}"


def names(text: str) -> list[str]:
    """Lists the text's holes for a warning, without the text around them."""
    return list(dict.fromkeys(map(_described, PATTERN.finditer(text))))


def shown(text: str) -> str:
    return cleaned(PATTERN.sub(_described, text))


def intact(text: str) -> str:
    """Gives text that was edited, or one hole if the edit has cut through a hole in it."""
    rest = PATTERN.sub("", text)
    return text if rest == cleaned(rest) else OUTPUT
