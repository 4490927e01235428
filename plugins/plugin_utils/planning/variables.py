"""The boundary with Ansible: a host's sparkfleet variables, templated and as plain Python values."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar

from ..ansible_private import Inventory, decrypted_files, is_from_vault, is_ignored
from ..findings import BadInput, Findings
from ..reading import MAX_DEPTH
from .folder import fleet_folder
from .place import PLACE, Place
from .schema import PREFIX, Settings, Vaulted

KNOWN = [PREFIX + name for name in Settings.model_fields]


def _texts(value: Any, depth: int = 0) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item, depth + 1)] if depth < MAX_DEPTH else []
    try:
        return [] if value is None else [str(value)]
    except AnsibleError:
        return []  # it cannot be decrypted, so no value was made from it


def _vault_texts(variables: Mapping[str, Any], loader: Any) -> set[str]:
    """Ansible marks neither the values in a wholly encrypted file, nor text that a template makes from a secret."""
    return set(_texts([*decrypted_files(loader), *(value for value in variables.values() if is_from_vault(value))]))


def _mark_secrets(found: dict[str, Any], variables: Mapping[str, Any], loader: Any) -> None:
    """In the models' environments, which are shown unless they are secret."""
    layers = [found.get(name) for name in ("models", "overrides")]
    entries = [entry for layer in layers if isinstance(layer, dict) for entry in layer.values()]
    environments = [each["env"] for each in entries if isinstance(each, dict) and isinstance(each.get("env"), dict)]
    secrets = _vault_texts(variables, loader) if environments else set()
    for env in environments:
        for name, value in env.items():
            # A short text is part of too many others to mean anything.
            if isinstance(value, str) and (
                value in secrets or any(len(each) > 5 and each in value for each in secrets)
            ):
                env[name] = Vaulted(value)


def plain(value: Any, depth: int = 0) -> Any:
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


def _why(error: Exception) -> str:
    text = " ".join(str(error).split())
    if "vault" in text.lower():
        return "it is in Ansible Vault. Give the password with --ask-vault-pass or --vault-password-file"
    return text[:300].rstrip(".")


def source_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    seen = [each for each in sorted(path.iterdir()) if not is_ignored(each.name)]
    return [file for each in seen for file in source_files(each)]


def _check_sources(sources: list[str], parsed: list[str], findings: Findings) -> None:
    """Ansible only warns of a file that it cannot read. Going on without it would remove the models that it lists."""
    done = {os.path.realpath(each) for each in parsed if each}
    for source in [Path(each) for each in sources if "," not in each]:
        for file in source_files(source):
            if file.parent == source / "recipes":
                findings.error(f"Ansible reads {file} as an inventory. Rename the folder to .recipes.")
            elif os.path.realpath(file) not in done:
                findings.error(
                    f"Ansible could not read the inventory {file}, as its warnings say. Correct or remove it."
                )


def locate(inventory: Inventory, sources: list[str], findings: Findings) -> Path:
    """The fleet folder of an inventory that Ansible has read."""
    files = inventory.host_files()
    if files:
        _check_sources(sources, inventory.parsed_files(), findings)
    return fleet_folder(sources, [file for file in files if os.path.isfile(file)])


def _place(variables: Mapping[str, Any], templar: Any) -> Place:
    def first(*names: str) -> str:
        try:
            return next((str(plain(templar.template(variables[name]))) for name in names if variables.get(name)), "")
        except AnsibleError:
            return ""  # Ansible says why when it connects

    groups = variables.get("groups", {})
    # With a prefix, since inventories from before it had a meaning may have a group called monitors.
    gateways, caches, monitors = (plain(groups.get(name, [])) for name in ("gateways", "caches", "sparkfleet_monitors"))
    address, port = first("ansible_host", "ansible_ssh_host"), first("ansible_port", "ansible_ssh_port")
    is_local, is_alone = first("ansible_connection").endswith("local"), len(groups.get("all", [])) == 1
    return Place(gateways, address, port, caches, is_local, monitors, is_alone)


def collect(variables: Mapping[str, Any], loader: Any, findings: Findings) -> dict[str, Any]:
    """By name without the prefix, and under PLACE what Ansible itself knows of the host."""
    templar = Templar(loader=loader, variables=variables)
    found: dict[str, Any] = {PLACE: _place(variables, templar)}
    for name in variables:
        if name.startswith(PREFIX):
            try:
                found[name.removeprefix(PREFIX)] = plain(templar.template(variables[name]))
            except (AnsibleError, BadInput, RecursionError) as error:
                findings.error(f"{name} cannot be read: {_why(error)}.")
        elif name.lower().startswith("sp") and (close := difflib.get_close_matches(name.lower(), KNOWN, 1, 0.9)):
            findings.error(f"{name} is not a sparkfleet variable. Did you mean {close[0]}?")
    _mark_secrets(found, variables, loader)
    return found
