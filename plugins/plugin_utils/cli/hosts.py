"""sparkfleet add and sparkfleet retire."""

import argparse
import codecs
import json
import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...module_utils.contract.state import WELL
from ..findings import BadInput, Findings, nearest
from ..reading import read_text
from ..runs.outcome import Outcome
from ..tables import printable
from . import editing, files, inventory, playbooks
from .flags import Flags, asked_once
from .record import CHECK, HOSTS, Argument, Command, Topic

if TYPE_CHECKING:
    from ..runs.status import HostStatus

DUTIES = ("gateways", "caches")


def _read(options: argparse.Namespace | Flags) -> tuple[inventory.Inventory, list[Path]]:
    """Read the inventory, and list those of its files that are text and no scripts."""
    findings = Findings()
    read = inventory.read(options, findings)
    findings.raise_errors()
    # Only now, since it imports Ansible.
    from ..planning.sources import source_files

    paths = [path for source in read.sources if "," not in source for path in source_files(Path(source))]
    return read, [path for path in paths if not os.access(path, os.X_OK) or path.read_bytes()[:2] != b"#!"]


def _write(path: Path, text: str) -> None:
    """Replace a file, with the line endings and the byte-order mark that the file had."""
    before = path.read_bytes()
    encoding = "utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8"
    files.replace(path, text, encoding, "\r\n" if b"\r\n" in before else "\n")


def _group(read: inventory.Inventory, chosen: str | None) -> str:
    if chosen and chosen not in read.groups:
        raise BadInput(f"the inventory has no group {chosen}. {nearest(chosen, read.groups)}")
    serving = [
        name
        for name, hosts in read.groups.items()
        if name not in DUTIES and any(read.variables[host].get("models") for host in hosts)
    ]
    if not chosen and len(serving) != 1:
        raise BadInput(f"choose the new host's group with --group: {', '.join(serving or read.groups)}.")
    return chosen or serving[0].replace("ungrouped", "all")


def _fail(text: str) -> int:
    print(printable(f"error: {text}"), file=sys.stderr)
    return 1


def _login(options: argparse.Namespace) -> tuple[str, dict[str, str]]:
    """Return the new host's name, and the variables that say how to reach it."""
    match = re.fullmatch(r"(?:([\w.-]+)@)?(\w[\w.-]*)", options.host, re.ASCII)
    if not match or not re.fullmatch(r"\w[\w.:-]*", options.address or "none", re.ASCII):
        raise BadInput("give a name or an IPv4 address, with USER@ before it if you wish; and in --address, no more.")
    given = {"ansible_host": options.address, "ansible_user": match[1]}
    return match[2], {key: value for key, value in given.items() if value}


def _try_host(flags: Flags, sources: list[str], group: str, name: str, variables: dict[str, str]) -> Outcome:
    """Look at a host from a second inventory, so that it has its group's login and the user's file is not changed."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch, "new-host.json")
        trial.write_text(json.dumps({group: {"hosts": {name: {**variables, "sparkfleet_hardware": None}}}}))
        return playbooks.look("status", replace(flags, inventory=[*sources, str(trial)], limit=name), errors=False)


def _say_what_is_next(name: str, read: inventory.Inventory, looked: Outcome) -> None:
    for each in looked["findings"]:
        if each["host"] == name:
            print(printable(f"{each['level']}: {name}: {each['message']}"))
    if any(each.get("gitops") for each in read.variables.values()):
        print("Next: `sparkfleet controller`, `sparkfleet pin`, and push.")
    else:
        print("Next: `sparkfleet deploy`.")


def add(options: argparse.Namespace) -> int:
    """Add a host to the inventory, if it can be reached."""
    name, variables = _login(options)
    read, paths = _read(options)
    if name in read.variables:
        raise BadInput(f"{name} is in the inventory already.")
    group = _group(read, options.group)
    if not (path := next((each for each in paths if editing.with_host(read_text(each), group, name, variables)), None)):
        raise BadInput(f"no inventory file has a list of hosts for {group} to add to. Add {name} by hand.")
    looked = _try_host(Flags.of(options), read.sources, group, name, variables)
    found = looked.get("hosts", {}).get(name)
    if not found:
        return _fail(f"{name} was not added: {looked.get('errors') or '`sparkfleet status` shows why.'}")
    if "hardware" not in found:
        return _fail(f"{name} was not added: {found['why']}")
    variables["sparkfleet_hardware"] = found["hardware"]
    if not (text := editing.with_host(read_text(path), group, name, variables)):
        return _fail(f"{name} was not added: {path} was changed meanwhile. Run this again.")
    if options.check:
        print(f"SSH and sudo work. Would add {name} ({found['hardware']}) to {group} in {path}.")
        return 0
    _write(path, text)
    print(f"SSH and sudo work. Added {name} ({found['hardware']}) to {group} in {path}.")
    _say_what_is_next(name, read, looked)
    return 0


def _texts_without(name: str, read: inventory.Inventory, paths: list[Path]) -> dict[Path, str]:
    """Return the new text of each file that names a host, or raise if it cannot be retired."""
    if name not in read.variables:
        raise BadInput(f"the inventory has no host {name}. {nearest(name, read.variables)}")
    for group in DUTIES:
        if name in read.groups.get(group, []):
            raise BadInput(f"{name} is in the group {group}. Give that job to another host first, and deploy.")
    texts = {
        path: changed for path in paths if (changed := editing.without_host(text := read_text(path), name)) != text
    }
    if not texts:
        raise BadInput(f"{name} has no line of its own in the inventory; is it part of a range? Give it one.")
    return texts


def _refuse_shared_models(name: str, host: "HostStatus") -> None:
    for model, each in host["models"].items():
        if others := [other for other in each["nodes"] if other != name]:
            raise BadInput(
                f"{name} shares {model} with {', '.join(others)}. Take that model from both first, and deploy."
            )


def _served_alone(name: str, hosts: "dict[str, HostStatus]") -> list[str]:
    """List the models of which a host has the last healthy replica."""
    serving = {
        host: {model for model, each in own["models"].items() if each["health"] in WELL} for host, own in hosts.items()
    }
    return sorted(serving.pop(name).difference(*serving.values()))


def _take_out(name: str, flags: Flags, is_cleared: bool) -> int:
    """Stop a host's servers and its front door, or remove sparkfleet from it."""
    own = replace(flags, limit=name)
    if status := playbooks.launch("stop", own, {"stop_reason": "retired", "stop_retires": True}).status:
        return status
    return playbooks.launch("uninstall", own).status if is_cleared else 0


def _retire(options: argparse.Namespace, whole_fleet: Flags) -> int:
    name = options.host
    read, paths = _read(whole_fleet)
    texts = _texts_without(name, read, paths)
    hosts = playbooks.look("status", whole_fleet, errors=False).get("hosts", {})
    if name not in hosts:
        return _fail("the inventory has errors, which `sparkfleet plan` shows. Nothing was changed.")
    _refuse_shared_models(name, hosts[name])
    if (alone := _served_alone(name, hosts)) and not options.allow_outage:
        return _fail(f"{name} has the last healthy replica of {', '.join(alone)}. Add --allow-outage to go on.")
    if "why" in hosts[name] and options.clear:
        return _fail(f"{name} cannot be cleared: {hosts[name]['why']} Nothing was changed.")
    if options.check:
        print(f"Would {'clear' if options.clear else 'stop'} {name}, and remove it from {', '.join(map(str, texts))}.")
        return 0
    if "why" in hosts[name]:
        print(printable(f"warning: {name} was not stopped: {hosts[name]['why']}"), file=sys.stderr)
    elif status := _take_out(name, whole_fleet, options.clear):
        return status
    for path, text in texts.items():
        _write(path, text)
    status = playbooks.launch("publish", whole_fleet).status if read.groups.get("gateways") else 0
    print(f"Removed {name} from {', '.join(map(str, texts))}.")
    if not options.clear:
        print("Its images and weights are still on it. To remove those, add it again and retire it with --clear.")
    return status


def retire(options: argparse.Namespace) -> int:
    """Stop a host's servers, and take it out of the inventory and the routes."""
    with asked_once(replace(Flags.of(options), limit=None, check=False)) as whole_fleet:
        return _retire(options, whole_fleet)


COMMANDS = [
    Command(
        "add",
        "check a new host's SSH and sudo, detect its hardware, and add its line",
        [
            Argument("host", metavar="[USER@]HOST"),
            Argument("--address", help="if its name does not lead to it"),
            Argument("--group", help="by default the one group that serves models"),
            CHECK,
            *HOSTS,
        ],
        run=add,
        topic=Topic.UPKEEP,
        example="sparkfleet add me@spark-03 -K",
    ),
    Command(
        "retire",
        "drain and stop a host, and remove its line and its routes",
        [
            Argument("host", metavar="HOST"),
            Argument("--allow-outage", action="store_true", help="also if it has a model's last healthy replica"),
            Argument("--clear", action="store_true", help="also remove sparkfleet, its images and its weights from it"),
            CHECK,
            *HOSTS,
        ],
        run=retire,
        topic=Topic.UPKEEP,
        example="sparkfleet retire spark-03 --clear",
    ),
]
