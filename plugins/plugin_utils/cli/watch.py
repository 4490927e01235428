"""sparkfleet status --watch."""

import argparse
import getpass
import os
import signal
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import size
from ..findings import BadInput
from ..tables import printable, table
from . import playbooks

HEADINGS = ["Host", "Model", "Release", "Health", "Requests", "Tok/s", "Restarts", "Memory free", "GPU", "Note"]


def _activity(now: Doc | None, before: Doc | None, seconds: float) -> list[str]:
    if not now:
        return ["", ""]
    waiting = f" + {now['waiting']:g}" if now["waiting"] else ""
    # A counter that has gone down belongs to a new server.
    made = now["generated"] - before["generated"] if before else -1
    return [f"{now['running']:g}{waiting}", f"{made / seconds:.1f}" if made >= 0 else ""]


def view(hosts: Doc, earlier: Doc, seconds: float) -> str:
    rows = []
    for name, host in hosts.items():
        cards = host.get("gpus", [])
        free = [card["free"] for card in cards if card["free"]] or [host.get("memory_available_bytes")]
        machine = [
            " ".join(size(each) for each in free if each),
            " ".join(f"{card['celsius']} C {card['mhz']} MHz" for card in cards),
        ]
        label = name if host["state"] == "up" else f"{name} ({host['state']})"
        for model, each in host["models"].items():
            before = earlier.get(name, {}).get("models", {}).get(model, {}).get("activity")
            health = each["health"] if each["health"] == "healthy" else each["health"].upper()
            work = _activity(each["activity"], before, seconds)
            note = each["drift"] or "; ".join(host["drift"])
            rows.append([label, model, each["release"] or "", health, *work, str(each["restarts"]), *machine, note])
        if not host["models"]:
            rows.append([label, *[""] * 6, *machine, "; ".join(host["drift"]) or host.get("why", "")])
    return table(HEADINGS, rows)


def _asked_once(options: argparse.Namespace, folder: str) -> Doc:
    """Each look is a new run of Ansible, which would ask again."""
    changes: Doc = {"ask_become_pass": False, "ask_vault_pass": False}
    wanted = {"become": (options.ask_become_pass, []), "vault": (options.ask_vault_pass, options.vault_password_file)}
    for kind, (asks, files) in wanted.items():
        if asks:
            (path := Path(folder, kind)).write_text(getpass.getpass(f"{kind.capitalize()} password: "))
            changes[f"{kind}_password_file"] = [*files, str(path)]
    return changes


def main(options: argparse.Namespace) -> int:
    console, earlier, looked = Console(), dict[str, Doc](), time.monotonic()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that the passwords' files are removed
    # In memory where there is such a folder, and only ever for its owner.
    with tempfile.TemporaryDirectory(dir=os.environ.get("XDG_RUNTIME_DIR") or None) as folder:
        changes = _asked_once(options, folder)
        with Live(
            Text("Looking at the hosts..."), console=console, auto_refresh=False, transient=not console.is_terminal
        ) as live:
            while True:
                found = playbooks.look(options, "status", **changes)
                if "hosts" not in found and not earlier:
                    raise BadInput(
                        found.get("errors", "").removeprefix("error: ")
                        or "the inventory cannot be read. Run `sparkfleet plan`."
                    )
                seconds, looked = time.monotonic() - looked, time.monotonic()
                body = view(found["hosts"], earlier, seconds) if "hosts" in found else found.get("errors", "")
                earlier = found.get("hosts", earlier)
                text = Text(
                    printable(f"{time.strftime('%H:%M:%S')}  Ctrl-C ends this.\n{body}"),
                    no_wrap=True,
                    overflow="ellipsis",
                )
                text.highlight_regex(r"\b(DOWN|UNRESPONSIVE|ABSENT|lost)\b", "bold red")
                text.highlight_regex(r"\bhealthy\b", "green")
                if console.is_terminal:
                    live.update(text, refresh=True)
                else:
                    print(f"{text.plain}\n", flush=True)
                time.sleep(options.watch)
