"""The last reader of an inventory's file, which gets those that Ansible's own readers have declined or failed on."""

from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils.ansible_private import IniWithoutByteOrderMark, Loader, parse_yaml_inventory
from ..plugin_utils.planning import sources

DOCUMENTATION = """
name: ini
short_description: An INI or YAML inventory as people save it, with one message for a mistake
description:
  - Reads INI as ansible.builtin.ini does, also with a byte-order mark.
  - Reads YAML under a name that ansible.builtin.yaml declines, such as hosts.YML.
  - If the file has a mistake, it ends the program with one message that names the file and line.
  - List it in C(enable_plugins) after C(script), C(auto) and C(yaml).
"""


class InventoryModule(IniWithoutByteOrderMark):
    def parse(self, inventory: Any, loader: Loader, path: str, cache: bool = True) -> None:
        form = None
        try:
            form = sources.form_of(path, loader)
            if form == sources.Form.YAML:
                parse_yaml_inventory(inventory, loader, path)
            else:
                super().parse(inventory, loader, path, cache)
        except AnsibleError as error:
            if form == sources.Form.DYNAMIC:
                raise  # its own plugin knows why it failed, and Ansible prints that
            raise sources.Unreadable(sources.explain(error, path)) from None
