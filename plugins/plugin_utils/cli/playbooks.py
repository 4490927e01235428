"""Runs the kit's playbooks for the commands, with plainer output."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast
from urllib.parse import unquote

from ...module_utils.contract.words import FreeForm
from .. import kit
from ..findings import BadInput, Findings
from ..runs import outcome
from ..runs.outcome import Outcome
from ..runs.terms import FLAGS_VARIABLE
from ..tables import printable
from . import fleet_folder, inventory
from .flags import INVENTORY_PLUGINS, Flags

# Ansible's exit statuses for files that it cannot read, and for bad options. It gives 2 or 4 for a host's failure.
_ANSIBLE_BAD_INPUT = (1, 5)
# How it begins an error of its own, as opposed to a task's.
_ANSIBLE_ERROR = re.compile(r"^(?:\[ERROR\]|error): (.*)", re.MULTILINE)


class Ended(NamedTuple):
    """A playbook that has run: our exit status, and what the run said of itself."""

    status: int
    outcome: Outcome


def _variables_file(variables: FreeForm) -> str:
    """Write variables as YAML that is marked unsafe, so that a question with {{ in it stays text.

    The mark is on the mapping. On a scalar it makes Ansible ignore the quotes, and read "no" or "42" as no text.
    """
    if not variables:
        return "{}"
    import yaml

    return "!unsafe " + yaml.safe_dump(variables, default_flow_style=True, width=1e9)


def _exit_status(ansibles: int, told: Outcome) -> int:
    if ansibles == 0:
        return 0
    return 2 if told.get("bad_input") or ansibles in _ANSIBLE_BAD_INPUT else 1


@contextmanager
def _ended_by_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, on which subprocess ends the playbook too. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _after_interruption(flags: Flags, hosts: list[str], run_id: str) -> None:
    """Say what goes on without the run, and give back its locks."""
    print(
        "\nInterrupted. A switch that has begun goes on, and ends verified or undone; no other host begins one. "
        "`sparkfleet status` shows where each host stands. Giving back the rollout lock.",
        file=sys.stderr,
    )
    locked = replace(flags, limit=",".join(hosts), tags=None, skip_tags=None)
    if launch("unlock", locked, {"unlock_run": run_id}, subprocess.DEVNULL).status:
        print("Not every lock could be given back. `sparkfleet unlock` frees them.", file=sys.stderr)


def _environment(flags: Flags, scratch: str) -> dict[str, str]:
    environment = {
        "ANSIBLE_STDOUT_CALLBACK": "default" if flags.verbose else "sparkfleet.kit.brief",
        "ANSIBLE_INVENTORY_ENABLED": INVENTORY_PLUGINS,
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
        **os.environ,
        outcome.VARIABLE: str(Path(scratch, "outcome.json")),
        outcome.LOCKED_VARIABLE: str(Path(scratch, "locked")),
        FLAGS_VARIABLE: flags.for_advice(),
    }
    return environment | ({"ANSIBLE_HOST_PATTERN_MISMATCH": "error"} if flags.hosts else {})


def _refuse_what_ansible_refused(flags: Flags, said: str) -> None:
    """Raise if Ansible ended before the run began, in the words of the commands that read the inventory themselves."""
    if not (error := _ANSIBLE_ERROR.search(said)):
        return
    if not flags.ask_vault_pass:
        inventory.read(flags, Findings())
    raise BadInput(printable(error[1]))


def launch(
    playbook: str, flags: Flags, variables: FreeForm | None = None, output: int | None = None, errors: bool = True
) -> Ended:
    """Run a playbook of the kit. `output` is as for subprocess. Its `errors` are printed at its end, if wanted."""
    fleet_folder.require_inventories(flags.inventory)
    fleet_folder.require_files(flags.extra_vars, flags.vault_password_file)
    sibling = Path(sys.executable).with_name("ansible-playbook")
    program = str(sibling) if sibling.exists() else "ansible-playbook"
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+", errors="replace") as kept:
        environment, variables_file = _environment(flags, scratch), Path(scratch, "variables.yml")
        variables_file.write_text(_variables_file(variables or {}))
        command = [program, str(kit.ROOT / f"playbooks/{playbook}.yml"), "-e", f"@{variables_file}", *flags.words()]
        try:
            with _ended_by_sigterm():
                status = subprocess.call(
                    command, env=environment, stdout=output, stderr=None if flags.verbose else kept
                )
        except KeyboardInterrupt:
            if marks := sorted(Path(environment[outcome.LOCKED_VARIABLE]).glob("*")):
                _after_interruption(flags, [unquote(mark.name) for mark in marks], marks[0].read_text())
            raise
        outcome_file = Path(environment[outcome.VARIABLE])
        told = cast(Outcome, json.loads(outcome_file.read_text())) if outcome_file.exists() else Outcome()
        kept.seek(0)
        said = kept.read()
    if status and not told:
        _refuse_what_ansible_refused(flags, said)
    if errors:
        sys.stderr.write(said)
    return Ended(_exit_status(status, told), told)


def look(playbook: str, flags: Flags, errors: bool = True) -> Outcome:
    """Run status or preview with its report hidden. The outcome has no `hosts` if the run did not come to them."""
    return launch(playbook, flags, output=subprocess.DEVNULL, errors=errors).outcome


def run(options: argparse.Namespace) -> int:
    """Run a command's own playbook with its own variables. This is the handler of a command that names no other."""
    return launch(options.record.playbook, Flags.of(options), options.record.variables(options)).status
