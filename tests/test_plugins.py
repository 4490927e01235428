"""The plugins as Ansible sees them."""

import ast
import json
import re
import subprocess

import pytest

from lab.user import PROGRAMS, execute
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


@pytest.fixture(scope="module")
def pages():
    """What ansible-doc finds in the collection, by kind and name."""
    command = [PROGRAMS / "ansible-doc", "--metadata-dump", "sparkfleet.kit"]
    done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return json.loads(done.stdout)["all"]


@pytest.mark.parametrize("folder", ["action", "modules", "lookup", "callback", "inventory"])
def test_ansible_doc_has_a_page_for_every_plugin(pages, folder):
    kind = "module" if folder in ("action", "modules") else folder
    for path in ROOT.glob(f"plugins/{folder}/[!_]*.py"):
        assert pages[kind][f"sparkfleet.kit.{path.stem}"]["doc"]["description"]


def test_each_page_of_an_action_names_the_options_that_it_reads(pages):
    for path in ROOT.glob("plugins/action/[!_]*.py"):
        read = re.findall(r'args(?:\[|\.get\()"(\w+)"', path.read_text())
        assert set(read) <= set(pages["module"][f"sparkfleet.kit.{path.stem}"]["doc"]["options"])


def test_every_command_of_day_two_and_every_name_in_the_docs_is_in_the_collection():
    text = "".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")))
    released = "deploy upgrade rollback unhold stop start restart history logs ask prune uninstall"
    names = {*re.findall(r"sparkfleet\.kit\.([a-z_]+)", text), *released.split()}
    there = {path.stem for pattern in ("playbooks/*.yml", "roles/*", "plugins/*/*.py") for path in ROOT.glob(pattern)}
    assert names <= there


def test_the_action_turn_still_answers_to_gate():
    text = execute(
        *(PROGRAMS / "ansible", "one", "-i", "one,", "-c", "local", "-m", "sparkfleet.kit.gate", "-a", "say=hello"),
        cwd=ROOT,
    ).text
    assert "one: hello" in text
