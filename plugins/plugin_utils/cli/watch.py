"""sparkfleet status --watch."""

import signal
import time
from typing import NoReturn

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ...module_utils.contract.state import WELL
from ...module_utils.contract.units import size
from ..findings import BadInput
from ..runs.outcome import Outcome
from ..runs.status import HostStatus, Presence
from ..tables import printable, table
from . import playbooks
from .flags import Flags, asked_once

HEADINGS = ["Host", "Model", "Release", "Health", "Requests", "Tok/s", "Restarts", "Memory free", "GPU", "Note"]


def _activity(now: dict[str, float] | None, before: dict[str, float] | None, seconds: float) -> list[str]:
    if not now:
        return ["", ""]
    waiting = f" + {now['waiting']:g}" if now["waiting"] else ""
    # A counter that has gone down belongs to a new server.
    made = now["generated"] - before["generated"] if before else -1
    return [f"{now['running']:g}{waiting}", f"{made / seconds:.1f}" if made >= 0 else ""]


def _machine(host: HostStatus) -> list[str]:
    cards = host.get("gpus", [])
    free = [card["free"] for card in cards if card["free"]] or [host.get("memory_available_bytes", 0)]
    return [
        " ".join(size(each) for each in free if each),
        " ".join(f"{card['celsius']} C {card['mhz']} MHz" for card in cards),
    ]


def _rows(name: str, host: HostStatus, earlier: HostStatus | None, seconds: float) -> list[list[str]]:
    label = name if host["state"] == Presence.UP else f"{name} ({host['state']})"
    machine, drift = _machine(host), "; ".join(host["drift"])
    if not host["models"]:
        return [[label, *[""] * 6, *machine, drift or host.get("why", "")]]
    before = {model: each["activity"] for model, each in earlier["models"].items()} if earlier else {}
    rows = []
    for model, each in host["models"].items():
        health = each["health"] if each["health"] in WELL else each["health"].upper()
        work = _activity(each["activity"], before.get(model), seconds)
        note = each["drift"] or drift
        rows.append([label, model, each["release"] or "", health, *work, str(each["restarts"]), *machine, note])
    return rows


def view(hosts: dict[str, HostStatus], earlier: dict[str, HostStatus], seconds: float) -> str:
    """Lay out one look at the hosts. Rates come from the `earlier` look, so many seconds before."""
    return table(
        HEADINGS, [row for name, host in hosts.items() for row in _rows(name, host, earlier.get(name), seconds)]
    )


def _show(body: str, live: Live) -> None:
    text = Text(printable(f"{time.strftime('%H:%M:%S')}  Ctrl-C ends this.\n{body}"), no_wrap=True, overflow="ellipsis")
    text.highlight_regex(r"\b(DOWN|UNRESPONSIVE|ABSENT|lost)\b", "bold red")
    text.highlight_regex(r"\bhealthy\b", "green")
    if live.console.is_terminal:
        live.update(text, refresh=True)
    else:
        print(f"{text.plain}\n", flush=True)


def _follow(playbook: str, flags: Flags, interval: int, live: Live) -> NoReturn:
    earlier: dict[str, HostStatus] = {}
    looked = time.monotonic()
    while True:
        # Ansible's errors would tear the live view.
        try:
            found = playbooks.look(playbook, flags, errors=False)
        except BadInput as error:
            found = Outcome(errors=str(error))
        why = found.get("errors") or "the inventory cannot be read. Run `sparkfleet plan`."
        if "hosts" in found:
            seconds, looked = time.monotonic() - looked, time.monotonic()
            _show(view(found["hosts"], earlier, seconds), live)
            earlier = found["hosts"]
        elif earlier:
            _show(why, live)
        else:
            raise BadInput(why.removeprefix("error: "))
        time.sleep(interval)


def main(playbook: str, flags: Flags, interval: int) -> NoReturn:
    """Show the hosts again every so many seconds, until Ctrl-C."""
    console = Console()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that the passwords' files are removed
    with asked_once(flags) as flags:
        waiting = Text("Looking at the hosts...")
        with Live(waiting, console=console, auto_refresh=False, transient=not console.is_terminal) as live:
            _follow(playbook, flags, interval, live)
