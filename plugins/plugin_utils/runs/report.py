"""The table at the end of a run: which host runs what, and what to do next."""

import json
import shlex
import textwrap

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.release import is_external, is_worker
from ...module_utils.contract.units import GIB, size
from ..access.network import offered
from ..tables import printable, table
from .state import Run

HEADINGS = ["Host", "Model", "URL", "Release", "Image", "Checks", "First token", "Tok/s", "This run"]
TRIES: dict[str, tuple[str, Doc]] = {
    "chat": ("chat/completions", {"messages": [{"role": "user", "content": "What is the capital of France?"}]}),
    "completion": ("completions", {"prompt": "The capital of France is"}),
    "embedding": ("embeddings", {"input": "Hello"}),
}
_WOULD = {
    "new": "deploy",
    "changed": "restart",
    "removed": "remove",
    "repaired": "repair",
    "enabled": "enable",
    "checked": "check",
}


def url(release: Doc) -> str:
    if is_worker(release):
        return f"rank {release['members']['rank']} of {release['hosts'][0]}"
    return f"http://127.0.0.1:{release['port']}/v1"


def curl_line(release: Doc) -> str:
    """The key stays in a file that only root reads."""
    path, body = TRIES[release["task"]]
    headers = ["-H", f"@/run/sparkfleet/{release['slug']}.header", "-H", "Content-Type: application/json"]
    return shlex.join(
        ["sudo", "curl", *headers, f"{url(release)}/{path}", "-d", json.dumps({"model": release["name"], **body})]
    )


def _checks(server: Doc, verified: Doc, stopped: bool) -> str:
    if server["health"] != "healthy":
        return "stopped" if stopped else server["health"].upper()
    statuses = [check["status"] for check in verified.get("checks", [])]
    if not statuses:
        return "not verified"
    return f"{statuses.count('pass')} passed" + (f", {statuses.count('warn')} warned" if "warn" in statuses else "")


def _happened(run: Run, host: str, name: str, dry: bool) -> str:
    work = run.get("work", host)
    verb = work.get("changes", {}).get(name)
    if verb and dry:
        return f"would {_WOULD[verb]}"
    if run.get("failure", host):
        return "FAILED"
    if verb and not run.get("switched", host):
        return "not switched"
    if verb and run.fleet["mode"] == "rollback":
        return "rolled back"
    if "operate" in run.fleet["phases"]:
        return run.fleet["mode"]
    return verb or work.get("paused") or "no change"


def _rows(run: Run, host: str, survey: Doc, dry: bool) -> list[list[str]]:
    if survey.get("off"):
        return [[host, ", ".join(run.fleet["wants"][host]), "", "unknown", "", "off", "", "", "skipped"]]
    if survey.get("lost"):
        return [
            [
                host,
                ", ".join(run.fleet["wants"][host]),
                "",
                "unknown",
                "",
                "LOST",
                "",
                "",
                "FAILED" if run.fleet["wants"][host] else "",
            ]
        ]
    rows = []
    for name in dict.fromkeys([*survey["servers"], *run.get("work", host).get("changes", {})]):
        cells = [""] * 6
        if server := survey["servers"].get(name):
            release, verified = server["release"], survey["state"]["verified"].get(name, {})
            image = f"{release['image']['name'].partition('@')[0]}@{release['image']['digest'][7:15]}"
            speed = [f"{verified['ttft_ms']} ms", f"{verified['tok_s']:.0f}"] if "tok_s" in verified else ["", ""]
            cells = [
                url(release),
                release["id"],
                "external" if is_external(release) else image,
                _checks(server, verified, bool(survey["state"]["stopped"])),
                *speed,
            ]
        rows.append([host, name, *cells, _happened(run, host, name, dry)])
    return rows


def server_notes(survey: Doc) -> list[str]:
    notes = []
    for name, server in survey.get("servers", {}).items():
        checks = survey["state"]["verified"].get(name, {}).get("checks", [])
        notes += [
            f"{name}: the check {each['name']} warned: {each['detail']}" for each in checks if each["status"] == "warn"
        ]
        if (incident := server["incident"]) and incident["release"] == server["release"]["id"]:
            notes.append(f"{name}: at {incident['at']}, {incident['why']}")
    return notes


def cache_notes(survey: Doc, names: list[str]) -> list[str]:
    """The estimate beside the engine's own figure."""
    notes = []
    for name in [name for name in names if name in survey.get("servers", {})]:
        measured = survey["state"]["verified"].get(name, {}).get("kv_gib")
        if measured and (expected := survey["servers"][name]["release"].get("expected_kv_gib")):
            low, high = (size(max(each, 0) * GIB) for each in (expected[0], expected[2]))
            how = "within" if expected[0] <= measured <= expected[2] else "OUTSIDE"
            notes.append(f"{name}: its KV cache is {size(measured * GIB)}, {how} the estimate of {low} to {high}")
    return notes


def _try_it(surveys: dict[str, Doc]) -> list[str]:
    first: dict[str, tuple[str, Doc]] = {}
    for host, survey in surveys.items():
        for name, server in offered(survey).items():
            if server["health"] == "healthy":
                first.setdefault(name, (host, server["release"]))
    return [f"Try {name} on {host}:\n  {curl_line(release)}" for name, (host, release) in first.items()]


def failures(run: Run) -> list[str]:
    return [
        f"error: {host}: {textwrap.indent(failure['message'], '  ').lstrip()}"
        for host, failure in (run.all("lost") | run.all("failure")).items()
    ]


def render(run: Run, dry: bool) -> str:
    fleet = run.fleet
    surveys = {host: run.get("survey", host) for host in fleet["hosts"]}
    rows = [row for host, survey in surveys.items() for row in _rows(run, host, survey, dry)]
    notes = []
    for host, survey in surveys.items():
        work = run.get("work", host)
        if work.get("steps") and (dry or run.get("prepared", host)):
            notes.append(f"{host}: {'would prepare' if dry else 'prepared'} {', '.join(work['steps'])}")
        started = list(work.get("changes", {})) if run.get("switched", host) else []
        notes += [f"{host}: {note}" for note in cache_notes(survey, started)]
        notes += [f"{host}: {note}" for note in (*run.get("notes", host).get("notes", []), *server_notes(survey))]
    if run.halted and len(fleet["hosts"]) > 1:
        notes.append("The run stopped at the first failure. The table shows what each host runs now.")
    parts = [table(HEADINGS, rows) if rows else "No models are served.", "\n".join(notes), fleet.get("lock_news", "")]
    parts += failures(run) or ["\n".join(_try_it(surveys)), "" if dry else fleet.get("clients", "")]
    return printable("\n\n".join(filter(None, parts)))
