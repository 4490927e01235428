"""Commands that are a playbook each, with plainer output."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.contract.legacy import Doc
from .. import kit
from ..findings import BadInput

# Given to Ansible by the environment, so that the commands do not depend on an ansible.cfg.
INVENTORY_PLUGINS = "host_list,script,auto,yaml,sparkfleet.kit.ini,toml"
COMMANDS = {
    "deploy": "run site.yml: bring every host to verified endpoints",
    "publish": "bring keys, routes and connectors up to date, and leave the models alone",
    "status": "show what each host runs, and how that differs from the inventory",
    "controller": "set up the host that has sparkfleet_gitops, and its login on the others",
    "doctor": "show the fleet's hardware, versions and problems, and change nothing",
    "ask": "put a question to each host's models",
    "upgrade": "pin the newest images, and keep them if the canaries pass",
    "rollback": "undo the latest rollout, and hold its hosts there",
    "unhold": "let held hosts follow the inventory again",
    "history": "show who deployed what",
    "logs": "show the servers' logs",
    "stop": "stop the servers until they are started",
    "start": "start and verify stopped servers",
    "prune": "remove the images and weights of old releases",
    "unlock": "free the lock of a rollout that has died",
    "uninstall": "remove sparkfleet's servers, and all that it fetched",
}
LOCKED = "refuse to go on if sparkfleet.lock lacks a pin"
CAN_REHEARSE = ("deploy", "publish", "upgrade", "rollback")


def add_inventory_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-i", "--inventory", action="append", metavar="INV", help="by default that of ansible.cfg")
    parser.add_argument("-l", "--limit", metavar="HOSTS")
    parser.add_argument("-e", "--extra-vars", action="append", default=[], metavar="VARS")
    parser.add_argument("-J", "--ask-vault-pass", "--ask-vault-password", action="store_true")
    parser.add_argument("--vault-password-file", action="append", default=[], metavar="FILE")
    parser.add_argument("--vault-id", action="append", default=[], metavar="ID")


def add_host_options(parser: argparse.ArgumentParser) -> None:
    add_inventory_options(parser)
    parser.add_argument("-K", "--ask-become-pass", action="store_true", help="ask for the sudo password")


def add_commands(commands: Any) -> None:
    parsers = {name: commands.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    for name, parser in parsers.items():
        add_host_options(parser)
        if name in CAN_REHEARSE:
            parser.add_argument("--check", action="store_true", help="show what would change")
        parser.set_defaults(run=run, playbook=name)
    shape = parsers["status"].add_mutually_exclusive_group()
    shape.add_argument("--json", action="store_true")
    shape.add_argument(
        "--watch", nargs="?", const=5, type=positive, metavar="SECONDS", help="a live view, until Ctrl-C"
    )
    # These options reach the playbook as variables of the same name.
    parsers["deploy"].add_argument("--locked", dest="plan_locked", action="store_true", help=LOCKED)
    parsers["ask"].add_argument("ask_prompt", metavar="QUESTION")
    for name in ("ask", "logs"):
        parsers[name].add_argument("--model", dest=f"{name}_model", metavar="NAME")
    for name in ("history", "logs"):
        parsers[name].add_argument("-n", "--lines", dest=f"{name}_lines", type=positive, metavar="N")
    parsers["logs"].add_argument("--failed", dest="logs_failed", action="store_true", help="also quarantined releases")
    parsers["upgrade"].add_argument(
        "--what", dest="plan_upgrade", nargs="+", choices=["images", "models", "recipes"], help="by default images"
    )
    parsers["uninstall"].add_argument("--yes", action="store_true", help="confirm it")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _arguments(options: argparse.Namespace) -> list[str]:
    repeated = {"-i": options.inventory or [], "-e": options.extra_vars, "--vault-id": options.vault_id}
    repeated |= {
        "--vault-password-file": options.vault_password_file,
        "--limit": [options.limit] if options.limit else [],
    }
    repeated["--skip-tags"] = [options.skip_tags] if getattr(options, "skip_tags", None) else []
    repeated["--become-password-file"] = getattr(options, "become_password_file", [])
    switches = {"-J": options.ask_vault_pass, "-K": options.ask_become_pass}
    switches |= dict.fromkeys(("--check", "--diff"), getattr(options, "check", False))
    words = [word for flag, values in repeated.items() for value in values for word in (flag, value)]
    return words + [flag for flag, on in switches.items() if on]


def _variables(options: argparse.Namespace) -> str:
    """Marked unsafe, so that a question with {{ in it stays text."""
    given = {
        name: value
        for name, value in vars(options).items()
        if name.startswith(("ask_p", "ask_m", "logs_", "history_", "plan_")) and value
    }
    quoted = {
        name: "!unsafe " + yaml.safe_dump(value, default_style='"', width=1e9).strip()
        for name, value in given.items()
        if isinstance(value, str)
    }
    return "".join(f"{name}: {quoted.get(name) or json.dumps(value)}\n" for name, value in given.items()) or "{}"


def launch(name: str, options: argparse.Namespace, output: int | None = None, **changes: Any) -> tuple[int, Doc]:
    """Run a playbook, with these changes to the options. Returns our exit status, and what the run said of itself."""
    options = argparse.Namespace(**(vars(options) | changes))
    for source in options.inventory or []:
        if "," not in source and not os.path.exists(source):
            raise BadInput(f"the inventory {source} does not exist.")
    playbook = kit.ROOT / "playbooks" / f"{'site' if name == 'deploy' else name}.yml"
    sibling = Path(sys.executable).with_name("ansible-playbook")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "variables.yml").write_text(_variables(options))
        told = Path(scratch, "outcome.json")
        environment = {
            "ANSIBLE_STDOUT_CALLBACK": "sparkfleet.kit.brief",
            "ANSIBLE_INVENTORY_ENABLED": INVENTORY_PLUGINS,
            "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
            **os.environ,
            "SPARKFLEET_OUTCOME_FILE": str(told),
        }
        program = str(sibling) if sibling.exists() else "ansible-playbook"
        command = [program, str(playbook), "-e", f"@{scratch}/variables.yml", *_arguments(options)]
        errors = output if getattr(options, "watch", None) else None  # they would tear the live view
        status = subprocess.call(command, env=environment, stdout=output, stderr=errors)
        outcome = json.loads(told.read_text()) if told.exists() else {}
    # Ansible gives 2 for a failed host, 4 for a lost one, and 1 for what it could not read.
    return 0 if status == 0 else 2 if outcome.get("bad_input") or status in (1, 5) else 1, outcome


def look(options: argparse.Namespace, mode: str, **changes: Any) -> Doc:
    """The status document, with nothing printed. It has no `hosts` if the inventory is at fault."""
    return launch(mode, options, subprocess.DEVNULL, **changes)[1]


def run(options: argparse.Namespace) -> int:
    name = options.playbook
    if name == "uninstall" and not options.yes:
        raise BadInput("this stops the servers, and deletes their weights, images and history. Add --yes to go on.")
    if getattr(options, "watch", None):
        from . import watch

        return watch.main(options)
    if not getattr(options, "json", False):
        return launch(name, options)[0]
    status, outcome = launch(name, options, subprocess.DEVNULL)
    nothing = {"ok": False, "hosts": {}, "findings": []}
    print(json.dumps({key: outcome.get(key, otherwise) for key, otherwise in nothing.items()}, indent=1))
    return status
