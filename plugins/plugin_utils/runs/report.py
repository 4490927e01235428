"""The table at the end of a run: which host runs what, and what to do next."""

import json
import shlex
import textwrap
from collections import Counter
from typing import NamedTuple

from ...module_utils.contract.operations import JOBS
from ...module_utils.contract.release import Release, is_external, is_worker
from ...module_utils.contract.state import WELL, Health, HostState, ServerSurvey, Survey, Verdict
from ...module_utils.contract.units import GIB, duration, size
from ...module_utils.contract.words import FreeForm
from ..tables import printable, table
from . import advice, maintenance
from .documents import Sighting
from .state import Run
from .terms import MAINTAINING, Mode, Verb
from .turn import healthy

HEADINGS = ["Host", "Model", "URL", "Release", "Image", "Checks", "First token", "Tok/s", "This run"]
# For each task, a path and a body to try it with.
TRIES: dict[str, tuple[str, FreeForm]] = {
    "chat": ("chat/completions", {"messages": [{"role": "user", "content": "What is the capital of France?"}]}),
    "completion": ("completions", {"prompt": "The capital of France is"}),
    "embedding": ("embeddings", {"input": "Hello"}),
    "rerank": ("rerank", {"query": "A pet", "documents": ["A bond", "A cat"]}),
}
_WOULD = {
    Verb.NEW: "deploy",
    Verb.CHANGED: "restart",
    Verb.REMOVED: "remove",
    Verb.REPAIRED: "repair",
    Verb.ENABLED: "enable",
    Verb.CHECKED: "check",
}


class _Cells(NamedTuple):
    """The columns that describe a server."""

    url: str = ""
    release: str = ""
    image: str = ""
    checks: str = ""
    first_token: str = ""
    rate: str = ""


def url(release: Release) -> str:
    if is_worker(release):
        return f"rank {release['members']['rank']} of {release['hosts'][0]}"
    return f"http://127.0.0.1:{release['port']}/v1"


def curl_line(release: Release) -> str:
    """Write a command that tries a server. The key stays in a file that only root reads."""
    headers = ["-H", f"@/run/sparkfleet/{release['slug']}.header"]
    if release["task"] == "transcription":
        form = ["--form-string", f"model={release['name']}", "-F", "file=@speech.wav"]
        return shlex.join(["sudo", "curl", *headers, f"{url(release)}/audio/transcriptions", *form])
    path, body = TRIES[release["task"]]
    headers += ["-H", "Content-Type: application/json"]
    return shlex.join(
        ["sudo", "curl", *headers, f"{url(release)}/{path}", "-d", json.dumps({"model": release["name"], **body})]
    )


def _checks(model: str, server: ServerSurvey, state: HostState) -> str:
    """Sum up a server's last checks. Only a check that ran and passed counts as passed."""
    if server["health"] not in WELL:
        return "stopped" if state["stopped"] else server["health"].upper()
    verdicts = Counter(check["status"] for check in state["verified"].get(model, {}).get("checks", []))
    if not verdicts:
        return "not verified"
    passed, warned = verdicts.pop(Verdict.PASS, 0), verdicts.pop(Verdict.WARN, 0)
    parts = [f"{passed} passed"]
    if warned:
        parts.append(f"{warned} warned")
    if verdicts:
        parts.append(f"{verdicts.total()} not run")
    return ", ".join(parts)


def _cells(model: str, server: ServerSurvey, state: HostState) -> _Cells:
    release, verified = server["release"], state["verified"].get(model, {})
    image = "external"
    if not is_external(release):
        image = f"{release['image']['name'].partition('@')[0]}@{release['image']['digest'][7:15]}"
    cells = _Cells(url(release), release["id"], image, _checks(model, server, state))
    if "tok_s" in verified:
        return cells._replace(first_token=f"{verified['ttft_ms']} ms", rate=f"{verified['tok_s']:.0f}")
    return cells


def _happened(run: Run, host: str, model: str, dry: bool) -> str:
    work, mode = run.work_of(host), run.fleet["mode"]
    verb = work["changes"].get(model)
    if verb and dry:
        return f"would {_WOULD[verb]}"
    if host in run.failures:
        return "FAILED"
    if verb and host not in run.switched:
        return "not switched"
    if verb and mode == Mode.ROLLBACK:
        return "rolled back"
    if mode in MAINTAINING:
        return maintenance.happened(run, host, dry)
    if mode in (Mode.START, Mode.STOP) and (run.fleet["options"].get("model") or model) != model:
        return "no change"
    if mode in JOBS and dry:
        return "would uninstall" if mode == Mode.CLEAR else f"would {mode}"
    if mode in JOBS:
        return mode if host in run.results else f"{mode} not run"
    if work["waiting"] and not verb:
        return "waiting"
    return verb or work["paused"] or "no change"


def _unanswered_row(run: Run, host: str) -> list[str]:
    wanted = ", ".join(run.fleet["wants"][host])
    if run.is_off(host):
        return [host, wanted, *_Cells(release="unknown", checks="off"), "skipped"]
    return [host, wanted, *_Cells(release="unknown", checks="LOST"), "FAILED" if wanted else ""]


def _rows(run: Run, host: str, dry: bool) -> list[list[str]]:
    sighting = run.sightings.get(host)
    if not sighting:
        return [_unanswered_row(run, host)]
    rows = []
    for model in dict.fromkeys([*sighting["servers"], *run.work_of(host)["changes"]]):
        server = sighting["servers"].get(model)
        cells = _cells(model, server, sighting["state"]) if server else _Cells()
        rows.append([host, model, *cells, _happened(run, host, model, dry)])
    return rows


def server_notes(seen: Sighting | Survey) -> list[str]:
    """List each server's checks that did not pass, and its last incident."""
    notes = []
    for model, server in seen["servers"].items():
        for check in seen["state"]["verified"].get(model, {}).get("checks", []):
            if check["status"] != Verdict.PASS:
                how = "warned" if check["status"] == Verdict.WARN else "was not run"
                notes.append(f"{model}: the check {check['name']} {how}: {check['detail']}")
        if server["health"] == Health.ASLEEP:
            notes.append(f"{model}: asleep until a request comes; a start takes {duration(server['start_seconds'])}")
        incident = server["incident"]
        if incident and incident["release"] == server["release"]["id"]:
            notes.append(f"{model}: at {incident['at']}, {incident['why']}")
    return notes


def kv_cache_notes(seen: Sighting, models: list[str]) -> list[str]:
    """Put the estimate of each model's KV cache beside the engine's own figure."""
    notes = []
    for model in models:
        server, measured = seen["servers"].get(model), seen["state"]["verified"].get(model, {}).get("kv_gib")
        if server and measured and (expected := server["release"].get("expected_kv_gib")):
            least, _, most = expected
            how = "within" if least <= measured <= most else "OUTSIDE"
            estimate = f"{size(max(least, 0) * GIB)} to {size(max(most, 0) * GIB)}"
            notes.append(f"{model}: its KV cache is {size(measured * GIB)}, {how} the estimate of {estimate}")
    return notes


def _notes(run: Run, host: str, dry: bool) -> list[str]:
    work, sighting, notes = run.work_of(host), run.sightings.get(host), []
    if work["steps"] and (dry or host in run.prepared):
        notes.append(f"{'would prepare' if dry else 'prepared'} {', '.join(work['steps'])}")
    if sighting and host in run.switched:
        notes += kv_cache_notes(sighting, list(work["changes"]))
    if run.fleet["mode"] == Mode.ROLLBACK and host in run.switched:
        notes.append(f"it is now held, so no run or push changes its models until `{advice.command('unhold')}`")
    if work["waiting"]:
        notes.append(f"{work['waiting']}. A later run carries on")
    notes += run.notes.get(host) or []
    if sighting:
        notes += server_notes(sighting)
    return [f"{host}: {note}" for note in notes]


def _try_it(run: Run) -> str:
    """Show how to try each model, on the first host where it is healthy."""
    lines: dict[str, str] = {}
    for host in run.fleet["hosts"]:
        servers = run.servers(host)
        running = [model for model in healthy(servers) if servers[model]["health"] == Health.HEALTHY]
        for model in sorted(running, key=list(servers).index):
            lines.setdefault(model, f"Try {model} on {host}:\n  {curl_line(servers[model]['release'])}")
    return "\n".join(lines.values())


def failures(run: Run) -> list[str]:
    messages = run.missed.all() | {host: failure["message"] for host, failure in run.failures.all().items()}
    return [f"error: {host}: {textwrap.indent(message, '  ').lstrip()}" for host, message in messages.items()]


def render(run: Run, dry: bool) -> str:
    hosts = run.fleet["hosts"]
    rows = [row for host in hosts for row in _rows(run, host, dry)]
    notes = [note for host in hosts for note in _notes(run, host, dry)]
    if run.halted and len(hosts) > 1:
        notes.append("The run stopped at the first failure. The table shows what each host runs now.")
    parts = [table(HEADINGS, rows) if rows else "No models are served.", "\n".join(notes), run.lock_news.get()]
    parts += failures(run) or [_try_it(run), "" if dry else run.clients.get()]
    return printable("\n\n".join(filter(None, parts)))
