"""What a host remembers: its releases, which of them are good, and who deployed them. See docs/formats.md."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ...contract import paths
from ...contract.errors import HostError
from ...contract.legacy import Doc
from ...contract.units import now
from . import system

FORMAT = 1
EMPTY: Doc = {
    "last_good": {},
    "previous": {},
    "rollout": None,
    "attempt": None,
    "quarantine": {},
    "verified": {},
    "hold": None,
    "stopped": None,
}


def load(path: Path) -> Doc:
    document = system.load(path)
    if document and document.get("format") != FORMAT:
        raise HostError(f"{path} has format {document.get('format')}, and this sparkfleet reads {FORMAT}. Upgrade it.")
    return document


def state() -> Doc:
    return {**json.loads(json.dumps(EMPTY)), **load(paths.STATE / "state.json")}


def save_state(document: Doc) -> None:
    system.save(paths.STATE / "state.json", {**document, "format": FORMAT})


def release(release_id: str) -> Doc:
    path = paths.STATE / "releases" / f"{release_id}.json"
    if document := load(path):
        return document
    raise HostError(f"the release record {path} is missing. Run site.yml to write it again.")


def releases(ids: dict[str, str]) -> dict[str, Doc]:
    return {name: release(release_id) for name, release_id in ids.items()}


def save_release(document: Doc) -> None:
    system.save(paths.STATE / "releases" / f"{document['id']}.json", {**document, "format": FORMAT})


def public(document: Doc) -> Doc:
    """A release as it may leave the host."""
    return {key: value for key, value in document.items() if key != "secrets"}


def ledger(slug: str) -> Doc:
    """`strikes` against a server's restart budget, `restarts` since a run started it, and its last `incident`."""
    return {"strikes": 0, "restarts": 0, "incident": None, **load(paths.STATE / "servers" / f"{slug}.json")}


def update_ledger(slug: str, **changes: object) -> None:
    system.save(paths.STATE / "servers" / f"{slug}.json", {**ledger(slug), **changes, "format": FORMAT})


def note(event: str, by: str, detail: str) -> None:
    paths.STATE.mkdir(parents=True, exist_ok=True)
    entry = {"format": FORMAT, "at": now(), "event": event, "by": by, "detail": detail}
    descriptor = os.open(paths.STATE / "history.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with open(descriptor, "w") as stream:
        stream.write(json.dumps(entry) + "\n")


def history(limit: int) -> list[Doc]:
    entries = []
    for line in system.read(paths.STATE / "history.jsonl").splitlines()[-limit:]:
        try:
            entries.append(json.loads(line))
        except ValueError:
            continue  # cut short by a power failure
    return entries
