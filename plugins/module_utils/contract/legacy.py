"""Stands for the documents that have no type yet."""

from typing import Any

Doc = Any
