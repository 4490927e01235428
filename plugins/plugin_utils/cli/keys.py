"""sparkfleet key: makes, lists and revokes the keys that it keeps in Ansible Vault."""

import argparse
import datetime
import json
import re
import secrets
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from ..findings import BadInput, Findings, nearest
from ..reading import read_text
from ..tables import table
from . import inventory
from .files import replace
from .record import INVENTORY, JSON, Argument, Command, Topic, positive

if TYPE_CHECKING:
    from ..planning.schema import Key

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
        """Write the block, unless the file would then not be a mapping that has the variable once."""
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


def entry(name: str, encrypted: str, models: list[str], rate_limit: int | None, **terms: object) -> str:
    """Write one key's lines of the block. Of its `terms`, those that are set are written."""
    lines = [f"{json.dumps(name)}:", f"  models: {json.dumps(models)}"]
    lines += [f"  {term}: {json.dumps(value)}" for term, value in {"rate_limit": rate_limit, **terms}.items() if value]
    return (
        textwrap.indent("\n".join([*lines, "  key: !vault |", textwrap.indent(encrypted.strip(), "    ")]), "  ") + "\n"
    )


def _read(options: argparse.Namespace) -> "tuple[inventory.Inventory, dict[str, tuple[Key, str]]]":
    """Read the inventory, and each of its keys with the variable that sets it."""
    findings = Findings()
    read = inventory.read(options, findings)
    from ..planning.schema import Settings, salvage

    known: dict[str, tuple[Key, str]] = {}
    for host, given in read.variables.items():
        own = {name: given[name] for name in ("gateway_keys", "issued_keys") if name in given}
        for variable, keys in salvage(Settings, own, "sparkfleet_", findings.about(host).error):
            if variable in own:
                known |= {name: (key, f"sparkfleet_{variable}") for name, key in keys.items()}
    findings.raise_errors()
    return read, known


def _store(read: inventory.Inventory) -> Store:
    if not (source := next((Path(each) for each in read.sources if "," not in each), None)):
        raise BadInput("keys are stored beside the inventory, so name its file or folder with -i.")
    return Store(source)


def _say_changed(store: Store) -> None:
    print(f"Changed {store.path}. Commit it. It takes effect with `sparkfleet publish` or site.yml.", file=sys.stderr)


def add(options: argparse.Namespace) -> int:
    """Make a key, store it encrypted, and print it."""
    read, known = _read(options)
    from .. import ansible_private
    from ..planning.schema import NAME_PATTERN, NAME_RULE

    store, name = _store(read), options.name
    if name in known or name in store.entries:
        raise BadInput(f"there is a key called {name} already. Revoke it first, or choose another name.")
    if not re.fullmatch(NAME_PATTERN, name, re.ASCII):
        raise BadInput(f"a key's name {NAME_RULE}")
    models = [word for each in options.models for word in each.split(",") if word]
    if not all(re.fullmatch(r"[\w.:/@+*?!\[\]-]+", word, re.ASCII) for word in models):
        raise BadInput("--models takes models' names, or patterns such as 'qwen*'.")
    if not read.vault_secrets:
        raise BadInput(NO_PASSWORD)
    key = f"sk-{secrets.token_hex(24)}"
    terms = {"daily_tokens": options.daily_tokens, "expires": options.expires, "admin": options.admin}
    encrypted = ansible_private.encrypt(key, read.vault_secrets)
    store.entries[name] = entry(name, encrypted, models, options.rate_limit, **terms)
    store.save()
    print(key)
    _say_changed(store)
    return 0


def revoke(options: argparse.Namespace) -> int:
    """Take out a key that `add` stored."""
    read, known = _read(options)
    store, name = _store(read), options.name
    if store.entries.pop(name, None):
        store.save()
        _say_changed(store)
        return 0
    if name in known:
        raise BadInput(f"the key {name} is written in {known[name][1]}. Remove it there, and run `sparkfleet publish`.")
    raise BadInput(f"there is no key called {name}. {nearest(name, known) if known else ''}".strip())


def show(options: argparse.Namespace) -> int:
    """List the keys, without their values."""
    known = _read(options)[1]
    if options.json:
        keys = {name: {**key.model_dump(exclude={"key"}), "set_in": where} for name, (key, where) in known.items()}
        print(json.dumps({"keys": keys}, indent=1))
        return 0
    rows = [
        [name, ", ".join(key.models), str(key.rate_limit or ""), ", ".join(key.terms), where]
        for name, (key, where) in known.items()
    ]
    print(table(["Key", "Models", "Requests a minute", "Terms", "Set in"], rows) if rows else "There are no keys.")
    return 0


def _day(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise argparse.ArgumentTypeError("must be a date such as 2027-03-31") from None


_NAME = Argument("name", metavar="NAME")
COMMANDS = [
    Command(
        "key",
        "make, list and revoke clients' keys",
        topic=Topic.CLIENTS,
        example="sparkfleet key add laptop -J",
        actions=[
            Command(
                "add",
                "print a new key, and store it in Ansible Vault",
                [
                    _NAME,
                    Argument("--models", nargs="+", default=["*"], metavar="PATTERN", help="by default all"),
                    Argument("--rate-limit", type=positive, metavar="N", help="requests a minute"),
                    Argument("--daily-tokens", type=positive, metavar="N", help="tokens in and out, in a day"),
                    Argument("--expires", type=_day, metavar="DATE", help="its last day, such as 2027-03-31"),
                    Argument("--admin", action="store_true", help="may see hosts and all usage on the fleet's page"),
                    *INVENTORY,
                ],
                run=add,
                example="sparkfleet key add laptop --models 'qwen*' -J",
            ),
            Command(
                "revoke",
                "take a key out of the inventory",
                [_NAME, *INVENTORY],
                run=revoke,
                example="sparkfleet key revoke laptop && sparkfleet publish",
            ),
            Command(
                "list", "show the keys' names and limits", [*INVENTORY, JSON], run=show, example="sparkfleet key list"
            ),
        ],
    ),
]
