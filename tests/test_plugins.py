"""The plugins as Ansible sees them."""

import ast
import re

from tests.support import ROOT

PLUGIN_API = {
    "ansible.errors",
    "ansible.module_utils.basic",
    "ansible.plugins.action",
    "ansible.plugins.callback",
    "ansible.plugins.inventory",
    "ansible.plugins.lookup",
    "ansible.template",
    "ansible.utils.display",
}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_one_module_alone_goes_beyond_ansibles_plugin_api():
    def is_private(source):
        modules = {name for name in imported(source) if name.split(".")[0] == "ansible"}
        return modules - PLUGIN_API or re.search(
            r"\._(inventory|FILE_CACHE|shell|ansible_)|get_variable_manager", source
        )

    sources = {path: path.read_text() for path in ROOT.glob("plugins/**/*.py")}
    found = [path.name for path, source in sources.items() if "ansible" in source and is_private(source)]
    assert found == ["ansible_private.py"]
