"""Problems are collected and reported together, so that one run shows all that needs correcting."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal


class BadInput(Exception):
    """Something the user wrote or must provide. The text says what to change."""


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning"]
    host: str | None
    model: str | None
    message: str


@dataclass(frozen=True)
class Findings:
    """A list of findings, seen from one host and model."""

    items: list[Finding] = field(default_factory=list)
    host: str | None = None
    model: str | None = None
    # Errors that will stand until the inventory changes.
    final: list[Finding] = field(default_factory=list)

    def about(self, host: str | None, model: str | None = None) -> "Findings":
        return replace(self, host=host, model=model)

    def error(self, message: str, final: bool = False) -> None:
        self.items.append(Finding("error", self.host, self.model, message))
        self.final.extend(self.items[-1:] if final else [])

    def warn(self, message: str) -> None:
        self.items.append(Finding("warning", self.host, self.model, message))

    @property
    def failed(self) -> bool:
        return any(item.level == "error" for item in self.items)

    def raise_errors(self) -> None:
        if self.failed:
            raise BadInput(self.text().replace("error: ", "", 1))

    def text(self) -> str:
        """Write the findings, with errors last, where the eye lands. A mistake stands once, with all its hosts."""
        grouped: dict[tuple[str, str | None, str], dict[str | None, None]] = {}
        for item in sorted(self.items, key=lambda item: item.level == "error"):
            grouped.setdefault((item.level, item.model, item.message), {})[item.host] = None
        lines = []
        for (level, model, message), hosts in grouped.items():
            names = [host for host in hosts if host]
            where = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
            lines.append(": ".join(filter(None, [level, where, model, message])))
        return "\n".join(lines)


def nearest(word: str, known: Iterable[str], otherwise: str = "See docs/reference/variables.md.") -> str:
    """Write the end of a message about an unknown name: the closest known one, or all of them."""
    names = sorted(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {close[0]}?"
    return f"Use one of: {', '.join(names)}." if len(names) <= 20 else otherwise
