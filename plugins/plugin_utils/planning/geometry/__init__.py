"""Reads a model's geometry from its config.json, or from the start of a GGUF."""

import json
import struct

from ..entry import Geometry
from . import config, gguf
from .caches import UnknownLayout
from .gguf import GGUF_HEAD_BYTES

__all__ = ["GGUF_HEAD_BYTES", "UnknownLayout", "heads", "read"]

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, struct.error)


def read(head: bytes, is_gguf: bool) -> Geometry | None:
    """Read the geometry. None if the file does not state one; UnknownLayout if it does, in a way that is not known."""
    try:
        return config.geometry(gguf.as_config(head) if is_gguf else json.loads(head))
    except UnknownLayout as error:
        raise UnknownLayout(f"its {'GGUF header' if is_gguf else 'config.json'} {error}") from None
    except _MALFORMED:
        return None  # the estimate says that the size of its KV cache is not known


def heads(text: bytes) -> int | None:
    """Read the number of attention heads from a config.json, also of a model whose layout is not known."""
    try:
        document = json.loads(text)
        own = document.get("text_config") or document
        return int(own.get("num_attention_heads") or own["n_head"])
    except _MALFORMED:
        return None
