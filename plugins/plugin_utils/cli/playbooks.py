"""Runs the kit's playbooks for the commands, with plainer output."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import NamedTuple, cast
from urllib.parse import unquote

import yaml

from ...module_utils.contract.words import FreeForm
from .. import kit
from ..findings import BadInput
from ..runs import outcome
from ..runs.outcome import Outcome

# Given to Ansible by the environment, so that the commands do not depend on an ansible.cfg.
INVENTORY_PLUGINS = "host_list,script,auto,yaml,sparkfleet.kit.ini,toml"
# Ansible's exit statuses for files that it cannot read, and for bad options. It gives 2 or 4 for a host's failure.
_ANSIBLE_BAD_INPUT = (1, 5)


@dataclass(frozen=True)
class Flags:
    """What is passed on to ansible-playbook."""

    inventory: list[str] = field(default_factory=list)
    extra_vars: list[str] = field(default_factory=list)
    limit: str | None = None
    skip_tags: str | None = None
    vault_id: list[str] = field(default_factory=list)
    vault_password_file: list[str] = field(default_factory=list)
    become_password_file: str | None = None
    ask_vault_pass: bool = False
    ask_become_pass: bool = False
    check: bool = False

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Flags":
        """Take those of a command's arguments that have these names."""
        given: FreeForm = {each.name: value for each in fields(cls) if (value := getattr(options, each.name, None))}
        return cls(**given)

    def words(self) -> list[str]:
        repeated = {
            "-i": self.inventory,
            "-e": self.extra_vars,
            "--vault-id": self.vault_id,
            "--vault-password-file": self.vault_password_file,
        }
        single = {
            "--limit": self.limit,
            "--skip-tags": self.skip_tags,
            "--become-password-file": self.become_password_file,
        }
        switches = {"-J": self.ask_vault_pass, "-K": self.ask_become_pass, "--check": self.check, "--diff": self.check}
        words = [word for flag, values in repeated.items() for value in values for word in (flag, value)]
        words += [word for flag, value in single.items() if value for word in (flag, value)]
        return words + [flag for flag, is_on in switches.items() if is_on]


class Ended(NamedTuple):
    """A playbook that has run: our exit status, and what the run said of itself."""

    status: int
    outcome: Outcome


def _variables_file(variables: FreeForm) -> str:
    """Write variables as YAML that is marked unsafe, so that a question with {{ in it stays text.

    The mark is on the mapping. On a scalar it makes Ansible ignore the quotes, and read "no" or "42" as no text.
    """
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
    if launch("unlock", replace(flags, limit=",".join(hosts)), {"unlock_run": run_id}, subprocess.DEVNULL).status:
        print("Not every lock could be given back. `sparkfleet unlock` frees them.", file=sys.stderr)


def launch(
    playbook: str, flags: Flags, variables: FreeForm | None = None, output: int | None = None, errors: int | None = None
) -> Ended:
    """Run a playbook of the kit. `output` and `errors` say where its two streams go, as for subprocess."""
    for source in flags.inventory:
        if "," not in source and not os.path.exists(source):
            raise BadInput(f"the inventory {source} does not exist.")
    sibling = Path(sys.executable).with_name("ansible-playbook")
    program = str(sibling) if sibling.exists() else "ansible-playbook"
    with tempfile.TemporaryDirectory() as scratch:
        variables_file, outcome_file = Path(scratch, "variables.yml"), Path(scratch, "outcome.json")
        variables_file.write_text(_variables_file(variables or {}))
        environment = {
            "ANSIBLE_STDOUT_CALLBACK": "sparkfleet.kit.brief",
            "ANSIBLE_INVENTORY_ENABLED": INVENTORY_PLUGINS,
            "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
            **os.environ,
            outcome.VARIABLE: str(outcome_file),
        }
        command = [program, str(kit.ROOT / f"playbooks/{playbook}.yml"), "-e", f"@{variables_file}", *flags.words()]
        environment[outcome.LOCKED_VARIABLE] = str(locked := Path(scratch, "locked"))
        try:
            with _ended_by_sigterm():
                status = subprocess.call(command, env=environment, stdout=output, stderr=errors)
        except KeyboardInterrupt:
            if marks := sorted(locked.glob("*")):
                _after_interruption(flags, [unquote(mark.name) for mark in marks], marks[0].read_text())
            raise
        told = cast(Outcome, json.loads(outcome_file.read_text())) if outcome_file.exists() else Outcome()
    return Ended(_exit_status(status, told), told)


def look(playbook: str, flags: Flags, errors: int | None = None) -> Outcome:
    """Run status or preview with its report hidden. The outcome has no `hosts` if the run did not come to them."""
    return launch(playbook, flags, output=subprocess.DEVNULL, errors=errors).outcome


def run(options: argparse.Namespace) -> int:
    """Run a command's own playbook with its own variables. This is the handler of a command that names no other."""
    return launch(options.record.playbook, Flags.of(options), options.record.variables(options)).status
