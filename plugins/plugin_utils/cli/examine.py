"""sparkfleet verify and sparkfleet diagnose, which need no inventory."""

import argparse
import dataclasses
import json
import re
import sys
from pathlib import Path

from ...module_utils.contract.release import CheckSettings
from ...module_utils.contract.state import Verdict
from ...module_utils.endpoint import checks, client
from ..diagnose import diagnose
from ..findings import BadInput
from ..reading import client_key
from ..tables import printable

MAX_LOG_BYTES = 64 << 20


def diagnose_log(options: argparse.Namespace) -> int:
    """Print the cause that an engine's log shows."""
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


def verify(options: argparse.Namespace) -> int:
    """Run the checks against any endpoint."""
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
        for result in results:
            print(printable(f"{result['status']:<5} {result['name']:<10} {result['detail']}".rstrip()))
        if not_run:
            print(f"Not run: {', '.join(not_run)}.")
        if session.figures:
            print("First token after {ttft_ms} ms, then {tok_s} tokens a second.".format(**session.figures))
    return 0 if passed else 1
