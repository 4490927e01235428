"""Lays out the fleet's status for a terminal: for `status`, and for the end of `plan`."""

import textwrap

from ...module_utils.contract.state import WELL
from ...module_utils.contract.units import duration, size
from ..tables import WIDTH, table
from . import advice, aftercare
from .advice import Advice
from .status import FleetStatus, HostStatus, ModelStatus, Presence
from .terms import Pause, Verb

HEADINGS = ["Host", "Serves", "Release", "Commit", "Restarts", "State"]
_WOULD = {
    Verb.NEW: "start",
    Verb.CHANGED: "restart",
    Verb.REPAIRED: "restart",
    Verb.REMOVED: "stop",
    Verb.CHECKED: "be checked",
    Verb.ENABLED: "be enabled",
}


def wrapped(text: str) -> str:
    """Wrap each line of a text to the terminal, with later lines indented."""
    wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.splitlines()))


def _state(model: ModelStatus, host: HostStatus) -> str:
    if host["state"] == Pause.STOPPED:
        return "stopped on purpose"
    if model["is_restarting"]:
        return "RESTARTING"
    words = [model["health"] if model["health"] in WELL else model["health"].upper()]
    if model["on_demand"]:
        words.append(f"starts in {duration(model['start_seconds'])}")
    if host["state"] == Pause.HELD:
        words.append("held")
    if host.get("waiting"):
        words.append("waiting")
    if model["probation"]:
        words.append(aftercare.describe_probation(model["probation"]))
    return ", ".join(words)


def _rows(name: str, host: HostStatus) -> list[list[str]]:
    if "why" in host:
        return [[name, "", "", "", "", "LOST" if host["state"] == Presence.LOST else host["state"]]]
    rows = [
        [name, model, each["release"] or "", host["commit"] or "", str(each["restarts"]), _state(each, host)]
        for model, each in host["models"].items()
    ]
    for title, state in host["services"].items():
        # Every replica has a front door, which is worth a row only when it is stopped.
        if state != advice.RUNNING or title != "front door":
            rows.append([name, title, "", "", "", state if state == advice.RUNNING else state.upper()])
    return rows or [[name, "nothing", "", "", "", host["state"]]]


def advised(hosts: dict[str, list[Advice]]) -> str:
    """Write each trouble once, with all its hosts and then its command, which is never wrapped."""
    grouped: dict[tuple[str, str], list[str]] = {}
    for name, troubles in hosts.items():
        for each in troubles:
            grouped.setdefault((each["what"].rstrip("."), each["command"]), []).append(name)
    return "\n".join(
        wrapped(f"{', '.join(names)}: {' '.join(what.split())}.") + f"\n  Next: {command}"
        for (what, command), names in grouped.items()
    )


def render(document: FleetStatus) -> str:
    hosts = document["hosts"]
    lines = [f"{name}: {host['waiting']}" for name, host in hosts.items() if host.get("waiting")]
    for name, host in hosts.items():
        lines += [f"{name}: at {each['at']}, {each['event']}: {each['detail']}" for each in host.get("events", [])]
    grid = table(HEADINGS, [row for name, host in hosts.items() for row in _rows(name, host)], WIDTH)
    troubles = advised({name: host["advice"] for name, host in hosts.items()})
    return "\n\n".join(filter(None, [grid, wrapped("\n".join(lines)), troubles]))


def preview(hosts: dict[str, HostStatus], order: str) -> str:
    """Say what a run would do, for `sparkfleet plan`."""
    lines = []
    for name, host in hosts.items():
        for model, each in host["models"].items():
            if each["action"]:
                lines.append(f"{name}: {model} would {_WOULD[each['action']]}: {each['drift']}")
                lines += [f"  {change}" for change in each["changes"]]
        lines += [f"{name}: {each}" for each in host["drift"]]
        if host.get("waiting"):
            lines.append(f"{name}: {host['waiting']}")
        if host["state"] in (Pause.HELD, Pause.STOPPED):
            lines.append(f"{name}: it is {host['state']}, so its models would stay as they are")
        if host.get("download_bytes"):
            lines.append(f"{name}: would download at most {size(host['download_bytes'])}")
    return "\n".join(filter(None, [*lines, order])) or "A run would change nothing on the hosts that answered."
