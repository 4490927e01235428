"""sparkfleet verify and sparkfleet diagnose, which need no inventory."""

import argparse
import dataclasses
import json
import re
import sys
from pathlib import Path

from ...module_utils.contract.release import CheckSettings
from ...module_utils.contract.state import CheckResult, Verdict
from ...module_utils.endpoint import checks, client
from ..findings import BadInput
from ..tables import printable
from .record import JSON, Argument, Command

MAX_LOG_BYTES = 64 << 20


def diagnose_log(options: argparse.Namespace) -> int:
    """Print the cause that an engine's log shows."""
    from ..diagnose import diagnose

    try:
        with sys.stdin.buffer if options.file == "-" else Path(options.file).open("rb") as stream:
            raw = stream.read(MAX_LOG_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {options.file}: {error.strerror}.") from None
    if len(raw) > MAX_LOG_BYTES:
        raise BadInput(f"{options.file} is larger than {MAX_LOG_BYTES >> 20} MiB. Give the part since the last start.")
    found = diagnose(raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace"))
    lines = [f"Cause: {found.cause}", *([f"Log: {found.line}"] if found.line else []), f"Fix: {found.advice}"]
    print(json.dumps(dataclasses.asdict(found)) if options.json else "\n".join(lines))
    return 0


def _verdicts(results: list[CheckResult], not_run: list[str], session: checks.Session) -> str:
    lines = [f"{result['status']:<5} {result['name']:<10} {result['detail']}".rstrip() for result in results]
    if not_run:
        lines.append(f"Not run: {', '.join(not_run)}.")
    if session.figures.get("tok_s"):
        lines.append("First token after {ttft_ms} ms, then {tok_s} tokens a second.".format(**session.figures))
    return "\n".join(lines)


def verify(options: argparse.Namespace) -> int:
    """Run the checks against any endpoint."""
    from ..reading import client_key

    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?/v1/?", options.url):
        raise BadInput("--url must be like http://127.0.0.1:8000/v1, with no login in it.")
    if not 0 < options.timeout <= 86400:
        raise BadInput("--timeout must be a number of seconds, above 0 and at most 86400.")
    key = client_key()
    session = checks.Session(
        client.Endpoint(options.url.rstrip("/"), key, options.timeout), options.model, options.task
    )
    chosen = {name: CheckSettings() for name in ("tools", "image", "context") if getattr(options, name)}
    chosen |= {name: CheckSettings(level="off") for name in options.skip}
    results = checks.verify(session, chosen)
    passed = all(result["status"] != Verdict.FAIL for result in results)
    ran = [result["name"] for result in results]
    not_run = [name for name in checks.planned(options.task, chosen) if name not in ran]
    if options.json:
        print(json.dumps({"ok": passed, "checks": results, "not_run": not_run, **session.figures}))
    else:
        print(printable(_verdicts(results, not_run, session)))
    return 0 if passed else 1


COMMANDS = [
    Command(
        "verify",
        "check any OpenAI-compatible endpoint; the key is OPENAI_API_KEY",
        [
            Argument("--url", required=True, metavar="BASE", help="ends in /v1"),
            Argument("--model", required=True, metavar="NAME"),
            Argument(
                "--timeout", type=float, default=180, metavar="S", help="seconds of silence that count as a stall"
            ),
            Argument("--task", choices=checks.BY_DEFAULT, default="chat"),
            Argument("--tools", action="store_true", help="also check tool calls over several steps"),
            Argument("--image", action="store_true", help="also check image input"),
            Argument("--context", action="store_true", help="also fill the context, which can freeze a Spark"),
            Argument("--skip", action="append", default=[], choices=checks.CHECKS, metavar="CHECK"),
            JSON,
        ],
        run=verify,
    ),
    Command(
        "diagnose",
        "find the cause in an engine's log",
        [Argument("file", metavar="FILE", help="or - for standard input"), JSON],
        run=diagnose_log,
    ),
]
