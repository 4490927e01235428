"""Tells broken output from language. The checks ask in English, so that is what a sound model writes."""

from __future__ import annotations

import re
import unicodedata

_LOOP = re.compile(r"(.{1,200}?)\1{5,}", re.DOTALL)
_RULES_AND_PADDING = set("-=_*#|─.0 \n\t")
_LONGEST = 20_000


def _script(letter: str) -> str:
    name = unicodedata.name(letter, "?").split()[0]
    return "CJK" if name in ("HIRAGANA", "KATAKANA") else name


def flaw(text: str) -> str:
    """Say what is wrong with the text, or nothing."""
    text = text[-_LONGEST:]
    for loop in _LOOP.finditer(text):
        if len(loop[0]) >= (200 if set(loop[1]) <= _RULES_AND_PADDING else 20):
            return f"repeats {loop[1][:40]!r} {len(loop[0]) // len(loop[1])} times"
    if len(re.findall(r"[\ufffd\x00-\x08\x0e-\x1f]", text)) >= 3:
        return "has bytes that are not text"
    if len({_script(letter) for letter in set(text) if letter.isalpha()}) >= 4:
        return "mixes four or more scripts"
    marks = "".join(text.split())
    if len(marks) >= 40 and sum(mark.isalnum() for mark in marks) < len(marks) / 4:
        return "is mostly symbols"
    return ""
