"""Tables for a terminal or a log. Cells are text, never markup."""

import io
import re
from itertools import zip_longest

# What `status` fits into.
WIDTH = 100
_GAP = "  "


def printable(text: str) -> str:
    """Remove control characters, since logs and model output must not steer the terminal."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def table(headings: list[str], rows: list[list[str]], width: int = 10_000) -> str:
    """Lay out a table. Without a `width` it is never wrapped, so that URLs and ids can be copied and searched for."""
    lines = [headings, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(len(cell) for cell in column) for column in zip_longest(*lines, fillvalue="")]
    total = sum(widths) + len(_GAP) * (len(widths) - 1)
    if total > width or not all(cell.isascii() and cell.isprintable() for line in lines for cell in line):
        return _folded(headings, lines[1:], width)
    padded = [_GAP.join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([padded[0], "─" * total, *padded[1:]])


def _folded(headings: list[str], rows: list[list[str]], width: int) -> str:
    """Lay out a table that has to be wrapped, or has cells of several lines or with wide characters."""
    # Only here, since this import is a fifth of what `status` adds to Ansible's own time.
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        grid.add_row(*(Text(cell) for cell in row))
    output = io.StringIO()
    Console(file=output, width=width, color_system=None).print(grid)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
