"""sparkfleet add and sparkfleet retire."""

import argparse
import codecs
import json
import os
import re
import sys
import tempfile
from pathlib import Path

from ..findings import BadInput, Findings, nearest
from ..planning.sources import source_files
from ..reading import read_text
from ..tables import printable
from . import editing, inventory, playbooks
from .files import replace

DUTIES = ("gateways", "caches")


def _read(options: argparse.Namespace) -> tuple[inventory.Inventory, list[Path]]:
    findings = Findings()
    read = inventory.read(options, findings)
    findings.raise_errors()
    files = [file for source in read.sources if "," not in source for file in source_files(Path(source))]
    return read, [file for file in files if not os.access(file, os.X_OK) or file.read_bytes()[:2] != b"#!"]


def _write(path: Path, text: str) -> None:
    """With the line endings and the byte-order mark that the file had."""
    before = path.read_bytes()
    encoding = "utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8"
    replace(path, text, encoding, "\r\n" if b"\r\n" in before else "\n")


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


def add(options: argparse.Namespace) -> int:
    match = re.fullmatch(r"(?:([\w.-]+)@)?(\w[\w.-]*)", options.host, re.ASCII)
    if not match or not re.fullmatch(r"\w[\w.:-]*", options.address or "none", re.ASCII):
        raise BadInput("give a name or an IPv4 address, with USER@ before it if you wish; and in --address, no more.")
    (read, files), name = _read(options), match[2]
    if name in read.variables:
        raise BadInput(f"{name} is in the inventory already.")
    group = _group(read, options.group)
    variables = {key: value for key, value in (("ansible_host", options.address), ("ansible_user", match[1])) if value}
    if not (path := next((each for each in files if editing.with_host(read_text(each), group, name, variables)), None)):
        raise BadInput(f"no inventory file has a list of hosts for {group} to add to. Add {name} by hand.")
    # Tried from a second inventory, so that it has its group's login and the user's file is not yet changed.
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch, "new-host.json")
        trial.write_text(json.dumps({group: {"hosts": {name: {**variables, "sparkfleet_hardware": None}}}}))
        looked = playbooks.look(options, "status", inventory=[*read.sources, str(trial)], limit=name)
    found = looked.get("hosts", {}).get(name, {})
    if "hardware" not in found:
        return _fail(f"{name} was not added: {found.get('why') or looked.get('errors') or 'see above'}")
    _write(
        path,
        editing.with_host(read_text(path), group, name, variables | {"sparkfleet_hardware": found["hardware"]}) or "",
    )
    print(f"SSH and sudo work. Added {name} ({found['hardware']}) to {group} in {path}.")
    for each in looked["findings"]:
        if each["host"] == name:
            print(printable(f"{each['level']}: {name}: {each['message']}"))
    has_controller = any(each.get("gitops") for each in read.variables.values())
    print(
        "Next: `sparkfleet controller`, `sparkfleet pin`, and push." if has_controller else "Next: `sparkfleet deploy`."
    )
    return 0


def retire(options: argparse.Namespace) -> int:
    (read, files), name = _read(options), options.host
    if name not in read.variables:
        raise BadInput(f"the inventory has no host {name}. {nearest(name, read.variables)}")
    for group in DUTIES:
        if name in read.groups.get(group, []):
            raise BadInput(f"{name} is in the group {group}. Give that job to another host first, and deploy.")
    texts = {
        path: changed for path in files if (changed := editing.without_host(text := read_text(path), name)) != text
    }
    if not texts:
        raise BadInput(f"{name} has no line of its own in the inventory; is it part of a range? Give it one.")
    hosts = playbooks.look(options, "status", limit=None).get("hosts", {})
    if name not in hosts:
        return _fail("the inventory has errors, which `sparkfleet plan` shows. Nothing was changed.")
    for model, each in hosts[name]["models"].items():
        if others := [other for other in each["nodes"] if other != name]:
            raise BadInput(
                f"{name} shares {model} with {', '.join(others)}. Take that model from both first, and deploy."
            )
    serving = {
        host: {model for model, each in own["models"].items() if each["health"] == "healthy"}
        for host, own in hosts.items()
    }
    if (sole := serving.pop(name).difference(*serving.values())) and not options.allow_outage:
        return _fail(f"{name} has the last healthy replica of {', '.join(sorted(sole))}. Add --allow-outage to go on.")
    if "why" in hosts[name]:
        print(printable(f"warning: {name} was not stopped: {hosts[name]['why']}"), file=sys.stderr)
    elif status := playbooks.launch("stop", options, limit=name)[0]:
        return status
    for path, text in texts.items():
        _write(path, text)
    status = playbooks.launch("publish", options, limit=None)[0] if read.groups.get("gateways") else 0
    print(f"Removed {name} from {', '.join(map(str, texts))}. Its images and weights are still on it.")
    return status
