"""Reads an inventory as ansible-playbook would."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...module_utils.contract.words import FreeForm
from ..findings import BadInput, Findings
from .playbooks import INVENTORY_PLUGINS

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


class Missing(BadInput):
    """There is no inventory."""


def _require(named: list[str]) -> None:
    for source in named:
        if "," not in source and not os.path.exists(source):
            raise Missing(
                f"the inventory {source} does not exist. Name one with -i, or write one with `sparkfleet init DIR`."
            )


def read(options: argparse.Namespace, findings: Findings) -> Inventory:
    """Read the inventory that the options name, or else that of ansible.cfg."""
    # Ansible reads its settings when it is imported.
    os.environ.setdefault("ANSIBLE_INVENTORY_ENABLED", INVENTORY_PLUGINS)
    os.environ.setdefault("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
    from ansible.errors import AnsibleError

    from .. import ansible_private
    from ..planning import sources, variables

    named = list(options.inventory or ansible_private.default_sources())
    _require(named)
    try:
        inventory, vault = ansible_private.read_inventory(
            named, options.extra_vars, options.vault_id, options.vault_password_file, options.ask_vault_pass
        )
        found = {
            name: variables.collect(given, inventory.loader, findings.about(name))
            for name, given in inventory.variables()
        }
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
