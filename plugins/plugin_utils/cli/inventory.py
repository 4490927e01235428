"""Reads an inventory as ansible-playbook would."""

import argparse
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...module_utils.contract.words import FreeForm
from ..findings import BadInput, Findings, nearest
from . import fleet_folder
from .flags import INVENTORY_PLUGINS, Flags

if TYPE_CHECKING:
    from ..ansible_private import VaultSecrets


class Inventory(NamedTuple):
    # Each host's, as `variables.collect` gives them.
    variables: dict[str, FreeForm]
    within_limit: list[str]
    folder: Path
    sources: list[str]
    # Each group's own hosts, without those of its children.
    groups: dict[str, list[str]]
    vault_secrets: "VaultSecrets"


def _refuse_unknown(limit: str | None, is_strict: bool, known: list[str]) -> None:
    """Refuse a mistyped host. Ansible goes on while any part of a --limit matches, and scripts may count on that."""
    words = (limit or "").split(",")
    unknown = [word for word in words if re.fullmatch(r"\w[\w.-]*", word) and word not in known]
    if unknown and (is_strict or unknown == words):
        advice = nearest(unknown[0], known, "`sparkfleet status` lists the hosts.")
        raise BadInput(f"the inventory has no host or group {unknown[0]}, so that matches no host. {advice}")


def read(options: "argparse.Namespace | Flags", findings: Findings) -> Inventory:
    """Read the inventory that the options name, or else that of ansible.cfg."""
    # Ansible reads its settings when it is imported.
    os.environ.setdefault("ANSIBLE_INVENTORY_ENABLED", INVENTORY_PLUGINS)
    os.environ.setdefault("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
    from ansible.errors import AnsibleError

    from .. import ansible_private
    from ..planning import sources, variables

    named = list(options.inventory or ansible_private.default_sources())
    fleet_folder.require_inventories(named)
    fleet_folder.require_files(options.extra_vars, options.vault_password_file)
    try:
        inventory, vault = ansible_private.read_inventory(
            named, options.extra_vars, options.vault_id, options.vault_password_file, options.ask_vault_pass
        )
        found = {
            name: variables.collect(given, inventory.loader, findings.about(name))
            for name, given in inventory.variables()
        }
        if found:
            _refuse_unknown(options.limit, bool(getattr(options, "hosts", None)), [*found, *inventory.groups()])
        chosen = [name for name in inventory.within(options.limit) if name in found]
    except sources.Unreadable as error:
        raise BadInput(f"cannot read the inventory {error.trouble}") from None
    except (AnsibleError, RecursionError) as error:
        raise BadInput(f"cannot read the inventory {sources.explain(error, ', '.join(named))}") from None
    if found and not chosen:
        raise BadInput(f"--limit {options.limit} matches no host.")
    groups = inventory.groups()
    del groups["all"]
    return Inventory(found, chosen, variables.locate(inventory, named, findings), named, groups | {"all": []}, vault)
