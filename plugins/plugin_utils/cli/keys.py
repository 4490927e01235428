"""sparkfleet key: makes, lists and revokes the keys that it keeps in Ansible Vault."""

import argparse
import json
import re
import secrets
import sys
import textwrap
from pathlib import Path
from typing import Any

import yaml

from ..findings import BadInput, Findings, nearest
from ..planning.schema import NAME_PATTERN, NAME_RULE, Key, Settings, salvage
from ..reading import read_text
from ..tables import table
from . import inventory
from .files import replace

BEGIN, END = "# Begin of what `sparkfleet key` writes.\n", "# End of what `sparkfleet key` writes.\n"
VARIABLE = "sparkfleet_issued_keys"
NO_PASSWORD = (
    "a key is stored in Ansible Vault, which needs one password. Add --ask-vault-pass; or put a password in the file "
    ".vault-password, and `vault_password_file = .vault-password` under [defaults] in ansible.cfg."
)


class Store:
    """A block in a file of the group all. The rest of that file keeps its text and comments."""

    def __init__(self, source: Path) -> None:
        folder = (source if source.is_dir() else source.parent) / "group_vars"
        # Ansible reads only the first of these that exists, so a new folder would hide the user's file.
        existing = [path for name in ("all", "all.yml", "all.yaml", "all.json") if (path := folder / name).exists()]
        self.path = existing[0] if existing and existing[0].is_file() else folder / "all/sparkfleet_keys.yml"
        text = read_text(self.path) if self.path.exists() else ""
        self.before, _, rest = text.partition(BEGIN)
        block, _, self.after = rest.partition(END)
        self.entries = {
            json.loads(found[1]): found[0] for found in re.finditer(r'(?m)^  (".*"):\n(?:    .*\n)+', block)
        }

    def save(self) -> None:
        body = f"{VARIABLE}:\n{''.join(self.entries.values())}" if self.entries else f"{VARIABLE}: {{}}\n"
        gap = "\n" if self.before[-1:].strip("\n") else ""
        text = self.before + gap + BEGIN + body + END + self.after
        try:
            names = [key.value for key, _ in getattr(yaml.compose(text, yaml.SafeLoader), "value", [])]
        except (yaml.YAMLError, ValueError, TypeError, AttributeError):
            names = []
        if names.count(VARIABLE) != 1:
            raise BadInput(f"keys cannot be added to {self.path}. Move it into a folder called all, beside it.")
        replace(self.path, text)


def entry(name: str, encrypted: str, models: list[str], rate_limit: int | None) -> str:
    lines = [f"{json.dumps(name)}:", f"  models: {json.dumps(models)}"]
    lines += [f"  rate_limit: {rate_limit}"] if rate_limit else []
    return (
        textwrap.indent("\n".join([*lines, "  key: !vault |", textwrap.indent(encrypted.strip(), "    ")]), "  ") + "\n"
    )


def _known(variables: dict[str, dict[str, Any]], findings: Findings) -> dict[str, tuple[Key, str]]:
    found: dict[str, tuple[Key, str]] = {}
    for host, given in variables.items():
        own = {name: given[name] for name in ("gateway_keys", "issued_keys") if name in given}
        for variable, keys in salvage(Settings, own, "sparkfleet_", findings.about(host).error):
            found |= {name: (key, f"sparkfleet_{variable}") for name, key in (keys if variable in own else {}).items()}
    return found


def _add(options: argparse.Namespace, store: Store, vault_secrets: list[Any]) -> None:
    from .. import ansible_private

    if not re.fullmatch(NAME_PATTERN, options.name, re.ASCII):
        raise BadInput(f"a key's name {NAME_RULE}")
    models = [word for each in options.models for word in each.split(",") if word]
    if not all(re.fullmatch(r"[\w.:/@+*?!\[\]-]+", word, re.ASCII) for word in models):
        raise BadInput("--models takes models' names, or patterns such as 'qwen*'.")
    if not vault_secrets:
        raise BadInput(NO_PASSWORD)
    key = f"sk-{secrets.token_hex(24)}"
    encrypted = ansible_private.encrypt(key, vault_secrets)
    store.entries[options.name] = entry(options.name, encrypted, models, options.rate_limit)
    store.save()
    print(key)


def main(options: argparse.Namespace) -> int:
    findings = Findings()
    read = inventory.read(options, findings)
    known = _known(read.variables, findings)
    findings.raise_errors()
    if options.action == "list":
        rows = [[name, ", ".join(key.models), str(key.rate_limit or ""), where] for name, (key, where) in known.items()]
        print(table(["Key", "Models", "Requests a minute", "Set in"], rows) if rows else "There are no keys.")
        return 0
    if not (source := next((Path(each) for each in read.sources if "," not in each), None)):
        raise BadInput("keys are stored beside the inventory, so name its file or folder with -i.")
    store, name = Store(source), options.name
    if options.action == "add":
        if name in known or name in store.entries:
            raise BadInput(f"there is a key called {name} already. Revoke it first, or choose another name.")
        _add(options, store, read.vault_secrets)
    elif store.entries.pop(name, None):
        store.save()
    elif name in known:
        raise BadInput(f"the key {name} is written in {known[name][1]}. Remove it there, and run `sparkfleet publish`.")
    else:
        raise BadInput(f"there is no key called {name}. {nearest(name, known) if known else ''}".strip())
    print(f"Changed {store.path}. Commit it. It takes effect with `sparkfleet publish` or site.yml.", file=sys.stderr)
    return 0
