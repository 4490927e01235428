"""Ansible's INI inventory, but a byte-order mark does not make the first line a host."""

from ..plugin_utils.ansible_private import IniWithoutByteOrderMark

DOCUMENTATION = """
name: ini
short_description: An INI inventory that may start with a byte-order mark
description: As ansible.builtin.ini.
"""


class InventoryModule(IniWithoutByteOrderMark):
    pass
