"""What a run tells the command that started it, which Ansible's exit status and output cannot."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import quote

from ...module_utils import atomic
from ...module_utils.contract.words import FreeForm
from ..findings import Findings

if TYPE_CHECKING:
    from ...module_utils.contract.benchmarks import Report
    from .status import HostStatus

# Names the file to write it to.
VARIABLE = "SPARKFLEET_OUTCOME_FILE"
# Names a folder for a file of each locked host, so that the command can unlock them after an interruption.
LOCKED_VARIABLE = "SPARKFLEET_LOCKED_FOLDER"


class StoredFinding(TypedDict):
    level: str
    host: str | None
    model: str | None
    message: str


class Outcome(TypedDict, total=False):
    # From a run that ended with its plan.
    findings: list[StoredFinding]
    bad_input: bool
    # Why it failed, and whether another try with this inventory would fail too.
    errors: str
    final: bool
    # From status and preview.
    ok: bool
    # Where the lock file is.
    folder: str
    hosts: "dict[str, HostStatus]"
    # The line that gives the order of a rollout, if it has several turns.
    order: str
    # From doctor, history, logs and ask: what --json prints.
    document: FreeForm
    # From a run that reached its report. Each warning begins with its host.
    switched: list[str]
    off: list[str]
    waiting: list[str]
    # The held or stopped hosts that the run would have changed, each with what ends that.
    blocked: dict[str, str]
    warnings: list[str]
    # From bench, tune and selftest.
    report: "Report | None"
    text: str | None


def listed(findings: Findings) -> list[StoredFinding]:
    return [
        StoredFinding(level=item.level, host=item.host, model=item.model, message=item.message)
        for item in findings.items
    ]


def tell(outcome: Outcome) -> None:
    """Leave the outcome for the sparkfleet command, if that started this run."""
    if path := os.environ.get(VARIABLE):
        Path(path).write_text(json.dumps(outcome))


def tell_locked(host: str, run_id: str) -> None:
    if folder := os.environ.get(LOCKED_VARIABLE):
        atomic.replace(Path(folder, quote(host, safe="")), run_id, durable=False)
