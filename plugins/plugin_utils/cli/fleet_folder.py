"""Finds the fleet that a command is run in, and checks the files that its flags name."""

import os
import stat
from pathlib import Path

from ..findings import BadInput

NO_FLEET = (
    "there is no fleet here: no ansible.cfg in this folder or above names an inventory. "
    "Go to your fleet's folder, name its inventory with -i, or write a fleet with `sparkfleet init DIR`."
)


class Missing(BadInput):
    """There is no inventory."""


def _may_be_read(folder: Path) -> bool:
    """Say whether a folder's ansible.cfg can be trusted. It can run code, so others must not be able to plant one."""
    found = folder.stat()
    return not found.st_mode & stat.S_IWOTH and found.st_uid in (0, os.getuid(), int(os.environ.get("SUDO_UID", 0)))


def enter() -> None:
    """Have Ansible use the ansible.cfg of the nearest folder above, as it looks only in the current one."""
    here = Path.cwd()
    if {"ANSIBLE_CONFIG", "ANSIBLE_INVENTORY"} & set(os.environ) or (here / "ansible.cfg").exists():
        return
    for folder in here.parents:
        if (folder / "ansible.cfg").is_file() and _may_be_read(folder):
            os.environ["ANSIBLE_CONFIG"] = str(folder / "ansible.cfg")
            return


def require_inventories(named: list[str]) -> None:
    for source in named:
        if "," not in source and not os.path.exists(source):
            is_default = source == "/etc/ansible/hosts"
            advice = "Name one with -i, or write one with `sparkfleet init DIR`."
            raise Missing(NO_FLEET if is_default else f"the inventory {source} does not exist. {advice}")


def require_files(extra_vars: list[str], password_files: list[str]) -> None:
    named = [("-e", each[1:]) for each in extra_vars if each.startswith("@")]
    for flag, path in [*named, *(("--vault-password-file", each) for each in password_files)]:
        if not os.path.exists(os.path.expanduser(path)):
            raise BadInput(f"{flag} names the file {path}, which does not exist.")
