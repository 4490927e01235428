"""The boundary with Ansible: a host's sparkfleet variables, templated and as plain Python values."""

import difflib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar

from ...module_utils.contract.words import FreeForm
from ..ansible_private import Inventory, Loader, decrypted_files, file_bytes, is_from_vault, spot_of
from ..findings import BadInput, Findings
from ..reading import MAX_DEPTH, check_shape, keys_left_empty
from . import sources
from .folder import fleet_folder
from .place import PLACE, Place
from .schema import PREFIX, Settings
from .values import LEFT_EMPTY, PLACEHOLDER, REMOVABLE, Vaulted, has_placeholder

KNOWN = [PREFIX + name for name in Settings.model_fields]
# The variables that hold models' entries.
_OF_ENTRIES = ("models", "overrides")
# An entry's name, its section, and a key in that.
_ENTRY_DEPTH = 3
# The groups that give a host a duty. The last has a prefix, since older inventories may have their own `monitors`.
_GROUPS = {"gateway": "gateways", "cache": "caches", "monitor": "sparkfleet_monitors"}


def _texts(value: Any, depth: int = 0) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item, depth + 1)] if depth < MAX_DEPTH else []
    try:
        return [] if value is None else [str(value)]
    except AnsibleError:
        return []  # it cannot be decrypted, so no value was made from it


def _vault_texts(variables: Mapping[str, Any], loader: Loader) -> set[str]:
    """Gather the texts in the vault. Ansible marks neither a wholly encrypted file's, nor what a template makes."""
    return set(_texts([*decrypted_files(loader), *(value for value in variables.values() if is_from_vault(value))]))


def _sections(entries: Any, section: str) -> Iterator[tuple[Any, FreeForm]]:
    """Yield each entry's name and its `args` or `env`. What is not a mapping is left to the schema."""
    for name, entry in entries.items() if isinstance(entries, dict) else ():
        if isinstance(entry, dict) and isinstance(entry.get(section), dict):
            yield name, entry[section]


def _is_secret(value: object, secrets: set[str]) -> bool:
    # A short text is part of too many others to mean anything.
    return isinstance(value, str) and (value in secrets or any(len(each) > 5 and each in value for each in secrets))


def _mark_secrets(found: FreeForm, variables: Mapping[str, Any], loader: Loader) -> None:
    """Mark what came from the vault in the models' environments, which are shown unless they are secret."""
    environments = [env for name in _OF_ENTRIES for _, env in _sections(found.get(name), "env")]
    secrets = _vault_texts(variables, loader) if environments else set()
    for env in environments:
        env.update({name: Vaulted(value) for name, value in env.items() if _is_secret(value, secrets)})


@functools.cache
def _empty_keys(file: str, loader: Loader) -> set[tuple[int, int]]:
    return keys_left_empty(file_bytes(file, loader))


def _is_left_empty(key: object, loader: Loader) -> bool:
    """Say whether nothing follows this key in its file. Ansible gives None for that as for `null`."""
    spot = spot_of(key)
    return bool(spot and spot.column and (spot.line, spot.column) in _empty_keys(spot.file, loader))


def _mark_left_empty(entries: Any, templated: Any, loader: Loader) -> None:
    """Put LEFT_EMPTY into the plain entries. Only the keys of Ansible's own, `templated`, know their file."""
    for section in REMOVABLE:
        for name, settings in _sections(templated, section):
            empty = [key for key, value in settings.items() if value is None and _is_left_empty(key, loader)]
            entries[str(plain(name))][section].update({str(plain(key)): LEFT_EMPTY for key in empty})


def plain(value: Any, depth: int = 0) -> Any:
    """Copy a value of Ansible's into Python's own types."""
    if depth > MAX_DEPTH:
        raise BadInput(f"it nests deeper than {MAX_DEPTH} levels")
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes) and not is_from_vault(value):
        return [plain(item, depth + 1) for item in value]
    # Joining makes a true str: Ansible's subclasses survive str().
    text = "".join(list(str(value)))
    return Vaulted(text) if is_from_vault(value) else text


def locate(inventory: Inventory, named: list[str], findings: Findings) -> Path:
    """Find the fleet folder of an inventory that Ansible has read from the `named` sources, and check their files."""
    sources.check(inventory, named, findings)
    return fleet_folder(named, [file for file in inventory.host_files() if os.path.isfile(file)])


def _place(variables: Mapping[str, Any], templar: Templar) -> Place:
    def first(*names: str) -> str:
        try:
            return next((str(plain(templar.template(variables[name]))) for name in names if variables.get(name)), "")
        except AnsibleError:
            return ""  # Ansible says why when it connects

    groups = variables.get("groups", {})
    gateways, caches, monitors = (plain(groups.get(name, [])) for name in _GROUPS.values())
    address, port = first("ansible_host", "ansible_ssh_host"), first("ansible_port", "ansible_ssh_port")
    is_local, is_alone = first("ansible_connection").endswith("local"), len(groups.get("all", [])) == 1
    return Place(gateways, address, port, caches, is_local, monitors, is_alone)


def _check_groups(variables: Mapping[str, Any], findings: Findings) -> None:
    """Warn of a host's group that is nearly one with a duty, unless the inventory has that one too."""
    for name in variables.get("group_names", []):
        duty = name.lower().removeprefix(PREFIX).removesuffix("s")
        if duty in _GROUPS and _GROUPS[duty] not in variables["groups"]:
            findings.warn(
                f"the group {name} means nothing to sparkfleet. For a {duty}, rename it to {_GROUPS[duty]}; "
                f"if it is for something else, add an empty group {_GROUPS[duty]}."
            )


def _value(name: str, given: Any, templar: Templar, loader: Loader) -> Any:
    check_shape(given, "it")
    templated = templar.template(given)
    value = plain(templated)
    if name in _OF_ENTRIES:
        _mark_left_empty(value, templated, loader)
    return value


def _first_unreadable(given: Any, templar: Templar, depth: int = 0) -> list[str] | None:
    """Find the keys that lead to the first text whose template fails."""
    if isinstance(given, dict) and depth < _ENTRY_DEPTH:
        for key, item in given.items():
            if (path := _first_unreadable(item, templar, depth + 1)) is not None:
                return [str(plain(key)), *path]
        return None
    try:
        plain(templar.template(given))
    except AnsibleError:
        return []
    return None


def _report_unreadable(name: str, given: Any, error: Exception, templar: Templar, findings: Findings) -> None:
    why = sources.reason(error)
    is_in_entry = name.removeprefix(PREFIX) in _OF_ENTRIES and isinstance(error, AnsibleError)
    if not (is_in_entry and why != sources.NEEDS_PASSWORD and (path := _first_unreadable(given, templar))):
        findings.error(f"{name} cannot be read: {why}.")
        return
    findings.about(findings.host, path[0]).error(
        f"{'.'.join([name, *path])} cannot be read: {why}. Ansible fills in what stands between {{{{ and }}}}. "
        f'If that is meant for the engine, write `{path[-1]}: !unsafe "..."`.'
    )


def collect(variables: Mapping[str, Any], loader: Loader, findings: Findings) -> FreeForm:
    """Gather a host's variables by name without the prefix, and under PLACE what Ansible itself knows of the host."""
    templar = Templar(loader=loader, variables=variables)
    found: FreeForm = {PLACE: _place(variables, templar)}
    _check_groups(variables, findings)
    for name in variables:
        if name.startswith(PREFIX):
            short = name.removeprefix(PREFIX)
            try:
                found[short] = _value(short, variables[name], templar, loader)
            except (AnsibleError, BadInput, RecursionError) as error:
                _report_unreadable(name, variables[name], error, templar, findings)
            # An entry's are found once its layers are merged, since an override can fill one in.
            if short not in _OF_ENTRIES and has_placeholder(found.get(short)):
                findings.error(f"{name} still has {PLACEHOLDER} in it. Put the real value in its place.")
        elif name.lower().startswith("sp") and (close := difflib.get_close_matches(name.lower(), KNOWN, 1, 0.9)):
            findings.error(f"{name} is not a sparkfleet variable. Did you mean {close[0]}?")
    _mark_secrets(found, variables, loader)
    return found
