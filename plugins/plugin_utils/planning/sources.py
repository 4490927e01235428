"""An inventory's files: what form each has, whether Ansible has read them all, and if not, why."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import yaml
from ansible.errors import AnsibleError

from ...module_utils.contract.words import Word
from .. import ansible_private
from ..ansible_private import Inventory, Loader
from ..findings import Findings

NEEDS_PASSWORD = "it is in Ansible Vault. Give the password with --ask-vault-pass or --vault-password-file"
_COULD_NOT_READ = "Ansible could not read the inventory"
# No line of an INI inventory is a key with a colon, a document's start, or the start of JSON.
_YAML_LINE = re.compile(r"""^\ufeff?[ \t]*(["']?[\w.-]+["']?[ \t]*:(\s|$)|---\s|\{)""", re.MULTILINE)
_SCRIPT_OR_PLUGIN = re.compile(r"\A(#!|\x7fELF)|^plugin:", re.MULTILINE)
_CLASS_NAME = re.compile(r"<class '(?:[\w.]*_AnsibleTagged)?(\w+)'>")
# Web pages put them in the indentation and after a key's colon, where YAML takes them for part of a name.
_NO_BREAK_SPACE = re.compile(r"^(?: *\xa0[ \xa0]*[\w.-]+:| *[\w.-]+:\xa0)", re.MULTILINE)
_VARIABLE_SUFFIXES = (".yml", ".yaml", ".json")


class Form(Word):
    INI = "ini"
    YAML = "yaml"
    # A script, or the settings of an inventory plugin.
    DYNAMIC = "dynamic"


class Unreadable(SystemExit):
    """Ends Ansible with one message. It would catch any other error, and print a warning for each of its readers."""

    def __init__(self, trouble: str) -> None:
        super().__init__(f"error: {_COULD_NOT_READ} {trouble}")
        self.trouble = trouble


def form_of(path: str, loader: Loader) -> Form:
    """Tell a file's form from its content, whatever its name."""
    text = ansible_private.file_bytes(path, loader).decode(errors="replace")
    if _SCRIPT_OR_PLUGIN.search(text):
        return Form.DYNAMIC
    if "\0" in text:
        raise AnsibleError("it is not UTF-8 text. Save it as UTF-8.")
    return Form.YAML if _YAML_LINE.search(text) else Form.INI


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def reason(error: BaseException) -> str:
    """Say in one line, with no full stop, why Ansible failed."""
    causes = list(_causes(error))
    if any(map(ansible_private.is_vault_error, causes)):
        return NEEDS_PASSWORD
    if any(isinstance(each, RecursionError) for each in causes):
        return "it nests too deeply"
    text = _CLASS_NAME.sub(lambda match: match[1].lower(), " ".join(str(error).split()))
    return text[:400].rstrip(".")


def _yaml_mistake(error: yaml.MarkedYAMLError, line: int) -> str:
    """Word a syntax error. Ansible's own guess at its cause takes wrong indentation for a stray colon."""
    text = f"it is not valid YAML ({error.problem})."
    if isinstance(error, yaml.constructor.ConstructorError):
        return text + " Put a value that starts with {{ or ! in quotes."
    # An open quote or bracket shows only where the parser gives up.
    start = error.context_mark.line + 1 if error.context_mark else line
    where = f"from line {start} to there" if start < line else "there and in the line above"
    return f"{text} Check the indentation (spaces, not tabs), colons, quotes and brackets {where}."


def _pasted_space(file: str | Path) -> str:
    """Name the first no-break space that stands where YAML needs a plain one, if there is any."""
    text = Path(file).read_text("utf-8", errors="replace") if os.path.isfile(file) and os.access(file, os.R_OK) else ""
    if not (match := _NO_BREAK_SPACE.search(text)):
        return ""
    line = text.count("\n", 0, match.start()) + 1
    return f"{file}, line {line}: it has a no-break space, as pasted text can. Replace each with a plain space."


def explain(error: BaseException, source: str) -> str:
    """Name the file and line of a mistake, and what it is. `source` stands in if the error names no file."""
    causes = list(_causes(error))
    spots = [spot for each in causes if (spot := ansible_private.spot_of(getattr(each, "obj", None)))]
    if pasted := _pasted_space(spots[-1].file if spots else source):
        return pasted
    if not spots:
        return f"{source}: {reason(error)}."
    file, line = spots[-1].file, spots[-1].line
    syntax = [each for each in causes if isinstance(each, yaml.MarkedYAMLError)]
    return f"{file}, line {line}: " + (_yaml_mistake(syntax[0], line) if syntax else f"{reason(error)}.")


def source_files(path: Path) -> list[Path]:
    """List the files that Ansible takes for inventories in this file or folder."""
    if not path.is_dir():
        return [path]
    seen = [each for each in sorted(path.iterdir()) if not ansible_private.is_ignored(each.name)]
    return [file for each in seen for file in source_files(each)]


def _why_unread(file: Path, loader: Loader) -> str:
    """Find what the plugin sparkfleet.kit.ini would have said, had an ansible.cfg enabled it."""
    try:
        if form_of(str(file), loader) == Form.YAML:
            loader.load_from_file(str(file), cache="none")
            if file.suffix not in ("", *_VARIABLE_SUFFIXES):
                return f"{file}: it is YAML, which Ansible knows by the name. Rename it to {file.stem}.yml."
    except AnsibleError as error:
        return explain(error, str(file))
    return f"{file}, as its warnings say. Correct or remove it."


def _check_variable_files(folder: Path, findings: Findings) -> None:
    """Ansible passes over group_vars/all.YML with no word."""
    for file in (file for name in ("group_vars", "host_vars") for file in sorted((folder / name).rglob("*.*"))):
        suffix = file.suffix.lower()
        is_passed_over = suffix in _VARIABLE_SUFFIXES and file.suffix != suffix and file.is_file()
        if is_passed_over and b"sparkfleet_" in file.read_bytes():
            findings.error(f"Ansible does not read {file}. Rename it to {file.stem}{suffix}.")


def check(inventory: Inventory, sources: list[str], findings: Findings) -> None:
    """Report each file that Ansible went on without. A run would remove the models that it lists."""
    done = {os.path.realpath(each) for each in inventory.parsed_files()}
    for source in [Path(each) for each in sources if "," not in each and os.path.exists(each)]:
        _check_variable_files(source if source.is_dir() else source.parent, findings)
        for file in source_files(source):
            if file.parent == source / "recipes":
                findings.error(f"Ansible reads {file} as an inventory. Rename the folder to .recipes.")
            elif os.path.realpath(file) not in done:
                findings.error(f"{_COULD_NOT_READ} {_why_unread(file, inventory.loader)}")
            elif pasted := _pasted_space(file):
                findings.error(f"Ansible has misread the inventory {pasted}")
