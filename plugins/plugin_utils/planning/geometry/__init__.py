"""Reads a model's geometry from its config.json, or from the start of a GGUF."""

import json
import struct

from ..entry import Geometry
from . import config, gguf
from .caches import UnknownLayout
from .gguf import GGUF_HEAD_BYTES

__all__ = ["GGUF_HEAD_BYTES", "UnknownLayout", "from_config", "from_gguf", "read"]

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, struct.error)


def read(head: bytes, is_gguf: bool) -> Geometry:
    """Read the geometry, or raise UnknownLayout with the reason."""
    name = "its GGUF header" if is_gguf else "its config.json"
    try:
        return config.geometry(gguf.as_config(head) if is_gguf else json.loads(head))
    except UnknownLayout as error:
        raise UnknownLayout(f"{name} {error}") from None
    except _MALFORMED:
        raise UnknownLayout(f"{name} does not give its layers, heads and context in a known form") from None


def _or_none(head: bytes, is_gguf: bool) -> Geometry | None:
    try:
        return read(head, is_gguf)
    except UnknownLayout:
        return None


def from_config(text: bytes) -> Geometry | None:
    return _or_none(text, is_gguf=False)


def from_gguf(head: bytes) -> Geometry | None:
    return _or_none(head, is_gguf=True)
