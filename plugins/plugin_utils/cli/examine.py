"""sparkfleet verify and sparkfleet diagnose, which also work with no fleet."""

import argparse
import dataclasses
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ...module_utils.contract.check_names import BY_DEFAULT
from ...module_utils.contract.errors import HostError
from ...module_utils.contract.release import CheckSettings
from ...module_utils.contract.state import CheckResult, Verdict
from ...module_utils.endpoint import checks, client
from ..findings import BadInput
from ..tables import printable
from . import playbooks
from .flags import Flags
from .record import HOSTS, JSON, Argument, Command, Topic

if TYPE_CHECKING:
    from ..diagnose import Diagnosis

MAX_LOG_BYTES = 64 << 20
HOST_LOG_LINES = 5000


def _file_text(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as stream:
            raw = stream.read(MAX_LOG_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}.") from None
    if len(raw) > MAX_LOG_BYTES:
        raise BadInput(f"{name} is larger than {MAX_LOG_BYTES >> 20} MiB. Give the part since the last start.")
    return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")


def _host_logs(options: argparse.Namespace) -> dict[str, str]:
    """Fetch a host's logs by title: those of its servers, and that of the release which failed last."""
    flags = dataclasses.replace(Flags.of(options), limit=options.file, hosts=[options.file])
    variables = {"logs_failed": True, "logs_lines": HOST_LOG_LINES}
    try:
        told = playbooks.launch("logs", flags, variables, subprocess.DEVNULL, errors=False).outcome
    except BadInput as error:
        raise BadInput(f"cannot read {options.file}: there is no such file. As for a host: {error}") from None
    if told.get("errors") or "document" not in told:
        raise HostError(told.get("errors") or f"error: the logs of {options.file} could not be read.")
    logs: dict[str, str] = {}
    for host, texts in told["document"]["hosts"].items():
        # A server's title is its model's name, which has no space.
        failed = [title for title in texts if " " in title]
        logs |= {f"{host}, {title}": text for title, text in texts.items() if title not in failed[:-1]}
    return logs


def _worded(title: str, found: "Diagnosis") -> str:
    lines = [
        title and f"{title}:",
        f"Cause: {found.cause}",
        found.line and f"Log: {found.line}",
        f"Fix: {found.advice}",
    ]
    return printable("\n".join(filter(None, lines)))


def diagnose_log(options: argparse.Namespace) -> int:
    """Print the cause that an engine's log shows, or that each log of a host does."""
    from ..diagnose import NO_ERROR, diagnose

    is_file = options.file == "-" or os.sep in options.file or Path(options.file).exists()
    try:
        logs = {"": _file_text(options.file)} if is_file else _host_logs(options)
    except HostError as error:
        print(printable(str(error)), file=sys.stderr)
        return 1
    causes = {title: found for title, text in logs.items() if (found := diagnose(text)).line} or {"": NO_ERROR}
    if options.json:
        print(json.dumps(dataclasses.asdict(next(iter(causes.values())))))
    else:
        print("\n\n".join(_worded(title, found) for title, found in causes.items()))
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
            Argument("--task", choices=BY_DEFAULT, default="chat"),
            Argument("--tools", action="store_true", help="also check tool calls over several steps"),
            Argument("--image", action="store_true", help="also check image input"),
            Argument("--context", action="store_true", help="also fill the context, which can freeze a Spark"),
            Argument("--skip", action="append", default=[], choices=checks.CHECKS, metavar="CHECK"),
            JSON,
        ],
        run=verify,
        topic=Topic.CLIENTS,
        example="sparkfleet verify --url http://spark-01:4000/v1 --model qwen36-35b --tools",
    ),
    Command(
        "diagnose",
        "find the cause in a host's logs, or in any engine's log",
        [Argument("file", metavar="FILE", help="a host's name, a file, or - for standard input"), JSON, *HOSTS],
        run=diagnose_log,
        topic=Topic.TROUBLE,
        example="sparkfleet diagnose spark-01",
    ),
]
