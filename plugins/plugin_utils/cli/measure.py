"""sparkfleet bench, compare, tune and selftest."""

import argparse
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from ...module_utils.contract.errors import HostError
from ...module_utils.contract.legacy import Doc
from ...module_utils.endpoint import comparison
from ..findings import BadInput
from ..measuring import options as kinds
from ..measuring import report
from ..planning.schema import Strict
from ..tables import printable, table
from . import playbooks


def _given(options: argparse.Namespace, kind: type[Strict]) -> Doc:
    found = {name: value for name in kind.model_fields if (value := getattr(options, name, None)) is not None}
    try:
        kinds.read(kind, found, "--")
    except BadInput as error:
        raise BadInput(re.sub(r"--(\w+)(\.\d+)?", lambda flag: f"--{flag[1].replace('_', '-')}", str(error))) from None
    return found


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _command() -> str:
    """Without the values of -e, which may be secrets."""
    words = sys.argv[1:]
    hides = [bool(re.match("-e|--ex", word)) for word in words]
    shown = [
        "..." if (at and words[at - 1] in ("-e", "--extra-vars")) else "-e..." if hides[at] and "=" in word else word
        for at, word in enumerate(words)
    ]
    return shlex.join(["sparkfleet", *shown])


def bench(options: argparse.Namespace) -> int:
    for name in ("concurrency", "prompt_tokens"):
        setattr(options, name, ",".join(getattr(options, name) or []))
    given = {**_given(options, kinds.Bench), "command": _command()}
    if options.url and not options.inventory:
        asked = kinds.Bench(**given)
        report.make_folder(asked)
        try:
            made = report.document(asked, [report.of_url(asked, _say if sys.stderr.isatty() else lambda _: None, [])])
        except HostError as error:
            _say(f"error: {error}")
            print(json.dumps({"ok": False, "error": str(error)}) if options.json else "", end="\n" * options.json)
            return 1
        where = report.save(made, asked)
        print(json.dumps(made, indent=1) if options.json else f"{report.text(made)}\n\n{where}")
        return int(not made["ok"])
    output = subprocess.DEVNULL if options.json else None
    status, outcome = playbooks.launch("bench", options, output, plan_options=json.dumps(given))
    if options.json:
        print(
            json.dumps(
                outcome.get("report") or {"ok": False, "error": outcome.get("errors") or outcome.get("text")}, indent=1
            )
        )
    return status


def _pairs(before: Doc, after: Doc) -> list[tuple[Doc, Doc]]:
    """By target and model. Two reports with one result each are compared whatever those are."""
    if len(before["results"]) == len(after["results"]) == 1:
        return [(before["results"][0], after["results"][0])]
    earlier = {(each["target"], each["model"]): each for each in before["results"]}
    return [(earlier[key], each) for each in after["results"] if (key := (each["target"], each["model"])) in earlier]


def compare(options: argparse.Namespace) -> int:
    before, after = report.load(Path(options.before)), report.load(Path(options.after))
    if not 0 <= options.max_slowdown <= 100:
        raise BadInput("--max-slowdown must be a percentage, from 0 to 100.")
    try:
        rows = [
            {"target": new["target"], "model": new["model"], **row}
            for old, new in _pairs(before, after)
            for row in comparison.rows(old, new, options.max_slowdown)
        ]
        is_alike = before["settings"]["output_tokens"] == after["settings"]["output_tokens"]
    except (LookupError, TypeError, AttributeError, ArithmeticError):
        raise BadInput("one of the reports is damaged. Run `sparkfleet bench` again.") from None
    if not (rows and is_alike):
        raise BadInput("the reports have no host, model and load in common. Run both with the same flags.")
    is_ok = not any(row["worse"] for row in rows)
    cells = [
        [
            *(str(row[key]) for key in ("target", "model", "at", "figure", "before", "after")),
            "" if row["change"] is None else f"{row['change']:+.1f}%",
            f"{row['noise']:.1f}%",
            "WORSE" * row["worse"],
        ]
        for row in rows
    ]
    text = table(["Target", "Model", "Load", "Figure", "Before", "After", "Change", "Noise", ""], cells)
    text += f"\n\n{'Nothing' if is_ok else 'Something'} is worse by more than {options.max_slowdown:g}% and the noise."
    print(json.dumps({"ok": is_ok, "rows": rows}, indent=1) if options.json else text)
    return int(not is_ok)


def tune(options: argparse.Namespace) -> int:
    given = json.dumps(_given(options, kinds.Tune))
    _say("A server takes no requests while it is tuned. After Ctrl-C, its host puts the original back.")
    return playbooks.launch("tune", options, limit=options.host, plan_options=given)[0]


def selftest(options: argparse.Namespace) -> int:
    return playbooks.launch("selftest", options, plan_options=json.dumps(_given(options, kinds.Selftest)))[0]
