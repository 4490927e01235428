"""Every use of Ansible that its plugin API does not promise. Look here first when a new ansible-core breaks something.

Ansible reads its settings when it is first imported, so the command imports this module only after it has set them.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible import constants
from ansible._internal._datatag._tags import Origin
from ansible._internal._templating._jinja_common import UndecryptableVaultError
from ansible.errors import AnsibleError
from ansible.inventory.manager import IGNORED, InventoryManager
from ansible.parsing.vault import AnsibleVaultError, VaultHelper, VaultLib
from ansible.plugins.inventory.ini import InventoryModule as AnsibleIni

from ..module_utils.contract.words import FreeForm

# Ansible's own objects, which other modules only pass on.
Loader = Any
Task = Any
VaultSecrets = list[tuple[str, Any]]


@dataclass
class Inventory:
    """An inventory as Ansible has read it, with its variables."""

    _hosts: Any
    _variables: Any
    loader: Loader

    @classmethod
    def of_task(cls, task: Task, loader: Loader) -> "Inventory":
        manager = task.get_variable_manager()
        return cls(manager._inventory, manager, loader)

    def _everyone(self) -> list[Any]:
        return list(self._hosts.groups["all"].get_hosts())

    def host_files(self) -> set[str]:
        """Name the sources that list a host."""
        return {str(host.vars.get("inventory_file")) for host in self._everyone()}

    def parsed_files(self) -> list[str]:
        """Name the sources that Ansible could read."""
        return [str(source) for source in self._hosts._inventory.processed_sources if source]

    def variables(self, task: Task = None) -> Iterator[tuple[str, FreeForm]]:
        """Yield every host's variables, also outside --limit. Unlike hostvars, they include a task's play and role."""
        play = task.get_play() if task else None
        for host in self._everyone():
            yield str(host.name), self._variables.get_vars(play=play, host=host, task=task)

    def within(self, limit: str | None) -> list[str]:
        """Name the hosts that a --limit matches."""
        self._hosts.subset(limit)
        return [str(host.name) for host in self._hosts.get_hosts("all")]

    def groups(self) -> dict[str, list[str]]:
        """Return each group's own hosts, without those of its children."""
        return {str(name): [str(host.name) for host in group.hosts] for name, group in self._hosts.groups.items()}


class IniWithoutByteOrderMark(AnsibleIni):
    def _parse(self, lines: list[str]) -> None:
        try:
            super()._parse([line.removeprefix("\ufeff") for line in lines])
        except AnsibleError as error:
            error.obj = error.obj or self._origin  # its caller forgets the line
            raise


@dataclass(frozen=True)
class Spot:
    """A place in a file, counted from 1. An INI file's has no column."""

    file: str
    line: int
    column: int | None


def spot_of(value: object) -> Spot | None:
    """Say where a key or value was written, or what the `obj` of an error points at."""
    origin = value if isinstance(value, Origin) else Origin.get_tag(value)
    return Spot(origin.path, origin.line_num, origin.col_num) if origin and origin.path and origin.line_num else None


def file_bytes(path: str, loader: Loader) -> bytes:
    """Read a file, and decrypt it if it is in the vault."""
    return bytes(loader._get_file_contents(path)[0])


def parse_yaml_inventory(inventory: Any, loader: Loader, path: str) -> None:
    """Read a file with Ansible's YAML inventory plugin, whatever its name."""
    from ansible.plugins.loader import inventory_loader

    inventory_loader.get("ansible.builtin.yaml").parse(inventory, loader, path)


def is_vault_error(error: BaseException) -> bool:
    return isinstance(error, AnsibleVaultError | UndecryptableVaultError)


def default_sources() -> list[str]:
    """Name the inventory of ansible.cfg."""
    return list(constants.DEFAULT_HOST_LIST)


def read_inventory(
    sources: list[str], extra_vars: list[str], vault_ids: list[str], password_files: list[str], ask_password: bool
) -> tuple[Inventory, VaultSecrets]:
    """Read an inventory outside a playbook, as ansible-playbook would."""
    from ansible import context
    from ansible.cli import CLI
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import init_plugin_loader
    from ansible.utils.context_objects import CLIArgs
    from ansible.vars.manager import VariableManager

    # Python found these as plain packages. Ansible's loader has to find them anew to know any collection.
    for package in ("ansible_collections", "ansible_collections.sparkfleet", "ansible_collections.sparkfleet.kit"):
        sys.modules.pop(package, None)
    init_plugin_loader()
    context.CLIARGS = CLIArgs({"extra_vars": extra_vars})
    loader = DataLoader()
    ids = [*constants.DEFAULT_VAULT_IDENTITY_LIST, *vault_ids]
    secrets = CLI.setup_vault_secrets(loader, ids, password_files, ask_password, auto_prompt=False)
    hosts = InventoryManager(loader, sources)
    return Inventory(hosts, VariableManager(loader, hosts), loader), secrets


def is_ignored(name: str) -> bool:
    """Say whether Ansible passes over a file of this name in an inventory's folder."""
    return bool(IGNORED.search(os.fsencode(name)))


def is_from_vault(value: object) -> bool:
    return bool(VaultHelper.get_ciphertext(value, with_tags=False))


def decrypted_files(loader: Loader) -> list[object]:
    """Return the content of each wholly encrypted file that has been read."""
    # Only the file's own mapping is marked, with a tag that has no public name.
    return [
        content
        for content in loader._FILE_CACHE.values()
        if any("Encrypted" in tag.__name__ for tag in getattr(content, "_ansible_tags_mapping", {}))
    ]


def encrypt(text: str, secrets: VaultSecrets) -> str:
    """Encrypt a text with the last of these passwords."""
    label, password = secrets[-1]
    return str(VaultLib(secrets).encrypt(text, password, label).decode())


def playbook_folder() -> Path:
    """Return the temporary folder that one ansible-playbook shares with its workers, and removes at its end."""
    return Path(constants.DEFAULT_LOCAL_TMP)


def remove_remote_folder(action: Any) -> None:
    """Remove the temporary folder that an action has made on its host, if it has made one."""
    action._remove_tmp_path(action._connection._shell.tmpdir)


def can_pipeline(action: Any) -> bool:
    """Say whether a task's connection and sudo settings let it write to a command's standard input."""
    return bool(action._is_pipelining_enabled("new"))


def task_trouble(task: FreeForm, beside: Task) -> str:
    """Say why Ansible could not load a task, such as an unknown module, in the play of the task `beside`."""
    from ansible.parsing.mod_args import ModuleArgsParser

    try:
        ModuleArgsParser(task, collection_list=beside.get_play().collections).parse()
    except AnsibleError as error:
        return " ".join(str(error).split())
    return ""
