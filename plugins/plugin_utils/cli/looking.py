"""The commands that look at the fleet, and change nothing."""

import argparse
import json
import subprocess

from ...module_utils.contract.words import FreeForm
from ..findings import BadInput
from ..runs.outcome import Outcome
from . import playbooks
from .record import CHOSEN_HOSTS, JSON, Argument, Command, OneOf, Topic, positive


def _launch_quietly(options: argparse.Namespace) -> playbooks.Ended:
    flags, variables = playbooks.Flags.of(options), options.record.variables(options)
    return playbooks.launch(options.record.playbook, flags, variables, output=subprocess.DEVNULL)


def _as_status(told: Outcome) -> FreeForm:
    return {"ok": told.get("ok", False), "hosts": told.get("hosts", {}), "findings": told.get("findings", [])}


def report(options: argparse.Namespace) -> int:
    """Run the command's playbook. With --json, print its document in place of its text, also after a failure."""
    if not options.json:
        return playbooks.run(options)
    try:
        status, told = _launch_quietly(options)
    except BadInput as error:
        finding = {"level": "error", "host": None, "model": None, "message": str(error)}
        print(json.dumps({"ok": False, "hosts": {}, "findings": [finding]}, indent=1))
        raise
    document = {"ok": status == 0, **told["document"]} if "document" in told else _as_status(told)
    if told.get("errors"):
        document["error"] = told["errors"]
    print(json.dumps(document, indent=1))
    return status


def _status(options: argparse.Namespace) -> int:
    if not options.watch:
        return report(options)
    from . import watch

    return watch.main(options.record.playbook, playbooks.Flags.of(options), options.watch)


def _lines(variable: str, usually: str) -> Argument:
    return Argument("-n", "--lines", variable=variable, type=positive, metavar="N", help=f"by default {usually}")


_WATCH = Argument("--watch", nargs="?", const=5, type=positive, metavar="SECONDS", help="a live view, until Ctrl-C")
COMMANDS = [
    Command(
        "status",
        "show what each host runs, what is not well, and the command to run next",
        [*CHOSEN_HOSTS, OneOf(JSON, _WATCH)],
        run=_status,
        playbook="status",
        topic=Topic.EVERY_DAY,
        example="sparkfleet status spark-01 spark-02",
    ),
    Command(
        "logs",
        "show the servers' logs, with their times in UTC",
        [
            *CHOSEN_HOSTS,
            Argument("--model", variable="logs_model", metavar="NAME"),
            _lines("logs_lines", "100, or 10,000 with --since"),
            Argument(
                "--since", variable="logs_since", metavar="WHEN", help="such as 30m, 1h, 2d or '2026-12-29 03:00'"
            ),
            Argument("--failed", variable="logs_failed", action="store_true", help="also quarantined releases"),
            OneOf(JSON, Argument("-f", "--follow", variable="logs_follow", action="store_true", help="until Ctrl-C")),
        ],
        run=report,
        playbook="logs",
        topic=Topic.EVERY_DAY,
        example="sparkfleet logs spark-01 --since 1h",
    ),
    Command(
        "doctor",
        "examine the hosts' hardware, versions and set-up, and name each problem's fix",
        [*CHOSEN_HOSTS, JSON],
        run=report,
        playbook="doctor",
        topic=Topic.TROUBLE,
        example="sparkfleet doctor spark-01",
    ),
    Command(
        "history",
        "show in time order who changed what, and what the hosts did by themselves",
        [*CHOSEN_HOSTS, _lines("history_lines", "30 for each host"), JSON],
        run=report,
        playbook="history",
        topic=Topic.TROUBLE,
        example="sparkfleet history -n 5",
    ),
    Command(
        "ask",
        "put a question to each host's models",
        [
            Argument(variable="ask_prompt", metavar="QUESTION"),
            *CHOSEN_HOSTS,
            Argument("--model", variable="ask_model", metavar="NAME"),
            JSON,
        ],
        run=report,
        playbook="ask",
        topic=Topic.EVERY_DAY,
        example="sparkfleet ask 'What is the capital of France?' spark-01",
    ),
]
