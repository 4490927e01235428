"""The flags that a command passes on to Ansible."""

import argparse
import getpass
import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from ...module_utils.contract.words import FreeForm

# Given to Ansible by the environment, so that the commands do not depend on an ansible.cfg.
INVENTORY_PLUGINS = "host_list,script,auto,yaml,sparkfleet.kit.ini,toml"


@dataclass(frozen=True)
class Flags:
    """What is passed on to ansible-playbook."""

    inventory: list[str] = field(default_factory=list)
    extra_vars: list[str] = field(default_factory=list)
    limit: str | None = None
    # Those that were given as words. They are in `limit` too, and each has to exist.
    hosts: list[str] = field(default_factory=list)
    tags: str | None = None
    skip_tags: str | None = None
    vault_id: list[str] = field(default_factory=list)
    vault_password_file: list[str] = field(default_factory=list)
    become_password_file: str | None = None
    ask_vault_pass: bool = False
    ask_become_pass: bool = False
    check: bool = False
    diff: bool = False
    verbose: int = 0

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
            "--tags": self.tags,
            "--skip-tags": self.skip_tags,
            "--become-password-file": self.become_password_file,
        }
        switches = {"-J": self.ask_vault_pass, "-K": self.ask_become_pass, "--check": self.check}
        switches |= {"--diff": self.check or self.diff, "-" + "v" * self.verbose: self.verbose > 0}
        words = [word for flag, values in repeated.items() for value in values for word in (flag, value)]
        words += [word for flag, value in single.items() if value for word in (flag, value)]
        return words + [flag for flag, is_on in switches.items() if is_on]

    def for_advice(self) -> str:
        """Write the flags that another command needs to reach the same fleet. Those of -e may be secrets."""
        reaching = Flags(self.inventory, vault_id=self.vault_id, vault_password_file=self.vault_password_file)
        return shlex.join(
            replace(reaching, ask_vault_pass=self.ask_vault_pass, ask_become_pass=self.ask_become_pass).words()
        )


@contextmanager
def asked_once(flags: Flags) -> Iterator[Flags]:
    """Ask for the passwords and keep them in files, for a command that runs Ansible several times."""
    # In memory where there is such a folder, and only ever for its owner.
    with tempfile.TemporaryDirectory(dir=os.environ.get("XDG_RUNTIME_DIR") or None) as folder:

        def stored(kind: str) -> str:
            path = Path(folder, kind)
            path.write_text(getpass.getpass(f"{kind.capitalize()} password: "))
            return str(path)

        if flags.ask_become_pass:
            flags = replace(flags, ask_become_pass=False, become_password_file=stored("become"))
        if flags.ask_vault_pass:
            files = [*flags.vault_password_file, stored("vault")]
            flags = replace(flags, ask_vault_pass=False, vault_password_file=files)
        yield flags
