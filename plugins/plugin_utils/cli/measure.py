"""sparkfleet bench, compare, tune and selftest."""

import argparse
import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...module_utils.contract.errors import HostError
from ...module_utils.contract.words import FreeForm
from ..findings import BadInput
from ..tables import printable
from . import playbooks
from .flags import Flags
from .record import CHECK, CHOSEN_HOSTS, HOSTS, JSON, Argument, Command, Topic, positive

if TYPE_CHECKING:
    from ..measuring.options import Bench
    from ..planning.schema import Strict


def _given(options: argparse.Namespace, kind: "type[Strict]") -> FreeForm:
    """Return the flags that were given for a kind of options, or raise with what is wrong in them."""
    from ..measuring.options import read

    found = {name: value for name in kind.model_fields if (value := getattr(options, name, None)) is not None}
    try:
        read(kind, found, "--")
    except BadInput as error:
        raise BadInput(re.sub(r"--(\w+)(\.\d+)?", lambda flag: f"--{flag[1].replace('_', '-')}", str(error))) from None
    return found


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def typed_command(words: list[str], extra_vars: list[str]) -> str:
    """Write the command for a report, without the values of -e, which may be secrets."""
    shown = []
    for word in words:
        if word in extra_vars:
            shown.append("...")
        elif word.startswith("-") and any(value and word.endswith(value) for value in extra_vars):
            shown.append("-e...")
        else:
            shown.append(word)
    return shlex.join(["sparkfleet", *shown])


def _bench_url(asked: "Bench", as_json: bool) -> int:
    """Measure a URL from here, with no playbook."""
    from ..measuring import report

    report.make_folder(asked)
    try:
        made = report.document(asked, [report.of_url(asked, _say if sys.stderr.isatty() else lambda _: None, [])])
    except HostError as error:
        _say(f"error: {error}")
        if as_json:
            print(json.dumps({"ok": False, "error": str(error)}))
        return 1
    where = report.save(made, asked)
    print(json.dumps(made, indent=1) if as_json else f"{report.text(made)}\n\n{where}")
    return 0 if made["ok"] else 1


def _launch(options: argparse.Namespace, flags: Flags, given: FreeForm, output: int | None = None) -> playbooks.Ended:
    return playbooks.launch(options.record.playbook, flags, {"plan_options": json.dumps(given)}, output)


def bench(options: argparse.Namespace) -> int:
    """Measure a URL, or have the hosts measure their servers."""
    from ..measuring.options import Bench

    for name in ("concurrency", "prompt_tokens"):
        setattr(options, name, ",".join(getattr(options, name) or []))
    given = {**_given(options, Bench), "command": typed_command(sys.argv[1:], options.extra_vars)}
    if options.url and not options.inventory:
        return _bench_url(Bench(**given), options.json)
    status, told = _launch(options, Flags.of(options), given, subprocess.DEVNULL if options.json else None)
    if options.json:
        failure = {"ok": False, "error": told.get("errors") or told.get("text")}
        print(json.dumps(told.get("report") or failure, indent=1))
    return status


def compare(options: argparse.Namespace) -> int:
    """Compare two reports. The status is 1 if the second is worse."""
    from ..measuring import comparing, report

    before, after = report.load(Path(options.before)), report.load(Path(options.after))
    if not 0 <= options.max_slowdown <= 100:
        raise BadInput("--max-slowdown must be a percentage, from 0 to 100.")
    found = comparing.document(before, after, options.max_slowdown)
    print(json.dumps(found, indent=1) if options.json else comparing.text(found, options.max_slowdown))
    return 0 if found["ok"] else 1


def tune(options: argparse.Namespace) -> int:
    """Have one host try other settings of one model."""
    from ..measuring.options import Tune

    given = _given(options, Tune)
    if not options.check:
        _say("A server takes no requests while it is tuned. After Ctrl-C, its host puts the original back.")
    return _launch(options, replace(Flags.of(options), limit=options.host), given).status


def selftest(options: argparse.Namespace) -> int:
    """Have the hosts try their GPUs and servers."""
    from ..measuring.options import Selftest

    return _launch(options, Flags.of(options), _given(options, Selftest)).status


_OUTPUT_TOKENS = Argument("--output-tokens", metavar="N", help="by default 128")
COMMANDS = [
    Command(
        "bench",
        "measure the hosts' servers, or any URL; the key is OPENAI_API_KEY",
        [
            Argument("--url", metavar="BASE", help="ends in /v1; by default each host measures its own servers"),
            Argument("--model", metavar="NAME"),
            Argument("--task", choices=["chat", "completion"], help="for a URL"),
            Argument("--concurrency", nargs="+", metavar="N", help="streams at once; a sweep has 1 4 16"),
            Argument("--prompt-tokens", nargs="+", metavar="N", help="a sweep has 256 2048"),
            Argument("--requests", type=positive, metavar="N", help="for each load; by default three a stream"),
            Argument("--min-tok-s", metavar="N", help="the least speed that a stream may have; by default 10"),
            Argument("--cached", action="store_true", help="also repeat one prompt, as a sweep does"),
            Argument("--quality", action="store_true", help="also run the quality suite"),
            Argument("--cases", action="append", metavar="FILE", help="also run cases of your own"),
            Argument("--timeout", type=float, metavar="S", help="for a URL: seconds of silence that count as a stall"),
            Argument("--output", metavar="FOLDER", help="write the report there as JSON, Markdown and HTML"),
            _OUTPUT_TOKENS,
            JSON,
            *CHOSEN_HOSTS,
        ],
        run=bench,
        topic=Topic.MODELS,
        example="sparkfleet bench spark-01 --concurrency 1 4",
        playbook="bench",
    ),
    Command(
        "compare",
        "compare two reports of bench; exit 1 if the second is worse",
        [
            Argument("before", metavar="BEFORE.json"),
            Argument("after", metavar="AFTER.json"),
            Argument("--max-slowdown", type=float, default=10, metavar="PERCENT", help="by default 10"),
            JSON,
        ],
        run=compare,
        topic=Topic.MODELS,
        example="sparkfleet compare before.json after.json",
    ),
    Command(
        "tune",
        "drain a server, try other settings, restore it, and print the best",
        [
            Argument("host", metavar="HOST"),
            Argument("model", metavar="MODEL"),
            Argument("--concurrency", metavar="N", help="streams at once; by default 4"),
            Argument("--prompt-tokens", metavar="N", help="by default 512"),
            Argument("--trials", metavar="N", help="the most restarts to spend; by default 16"),
            _OUTPUT_TOKENS,
            CHECK,
            *HOSTS,
        ],
        run=tune,
        topic=Topic.MODELS,
        example="sparkfleet tune spark-01 qwen36-35b",
        playbook="tune",
    ),
    Command(
        "selftest",
        "try on your GPUs what our lab only simulates, and write a report",
        [Argument("--output", metavar="FILE", help="by default sparkfleet-selftest.json"), *CHOSEN_HOSTS],
        run=selftest,
        topic=Topic.SET_UP,
        example="sparkfleet selftest spark-01",
        playbook="selftest",
    ),
]
