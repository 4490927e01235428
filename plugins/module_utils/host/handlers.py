"""Finds the function that an operation or a command names."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any


def load(path: str) -> Callable[..., Any]:
    """Import one function by its path below this package, and so compile only what it needs."""
    module, _, name = path.rpartition(".")
    function: Callable[..., Any] = getattr(importlib.import_module(f".{module}", __package__), name)
    return function
