"""Puts together what the hosts have read for the user: their histories, logs and answers."""

import re
import textwrap

from ...module_utils.contract.reading import Reading
from ...module_utils.contract.state import HistoryEntry
from ..findings import BadInput, nearest


class FleetEntry(HistoryEntry):
    host: str


def since(given: str) -> str:
    """Turn the user's --since into journalctl's."""
    if re.fullmatch(r"\d{1,6}[smhd]", given):
        return f"-{given}"
    if re.fullmatch(
        r"(\d{4}-\d\d-\d\d)?( ?\d\d:\d\d(:\d\d)?)?", moment := given.replace("T", " ").removesuffix(" UTC")
    ):
        return f"{moment} UTC" if moment else ""
    raise BadInput(
        f"--since has {given}. Give an age such as 30m, 1h or 2d, or a time in UTC such as '2026-12-29 03:00'."
    )


def require_model(model: str, readings: dict[str, Reading]) -> None:
    known = {name for each in readings.values() for name in each.get("models", [])}
    if model and readings and model not in known:
        others = nearest(model, known) if known else "They have none."
        raise BadInput(f"--model has {model}, which is no model of these hosts. {others}")


def in_time_order(readings: dict[str, Reading]) -> list[FleetEntry]:
    entries: list[FleetEntry] = [
        {**entry, "host": host} for host, each in readings.items() for entry in each["entries"]
    ]
    return sorted(entries, key=lambda entry: entry["at"])


def history_text(entries: list[FleetEntry]) -> str:
    width, lines = max((len(each["host"]) for each in entries), default=0), []
    for each in entries:
        lines.append(
            f"{each['at']}  {each['event']:<11}  {each['host']:<{width}}  {each['by']}  {each['detail']}".rstrip()
        )
        lines += [f"    {change}" for change in each.get("changes", [])]
    return "\n".join(lines) or "These hosts have no history."


def titled(host: str, reading: Reading) -> str:
    """Write a host's texts, each under a heading by which `diagnose` tells them apart."""
    blocks = [
        f"{host}, {title}:\n{textwrap.indent(text or '(nothing)', '  ')}" for title, text in reading["texts"].items()
    ]
    return "\n".join(blocks) or f"{host}: nothing to show"
