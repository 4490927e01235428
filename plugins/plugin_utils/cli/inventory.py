"""Reads an inventory as ansible-playbook would."""

import argparse
import os
from pathlib import Path
from typing import Any, NamedTuple

from ..findings import BadInput, Findings
from .playbooks import INVENTORY_PLUGINS


class Inventory(NamedTuple):
    variables: dict[str, dict[str, Any]]
    within_limit: list[str]
    folder: Path
    sources: list[str]
    # Each group's own hosts, without those of its children.
    groups: dict[str, list[str]]
    vault_secrets: list[Any]


def read(options: argparse.Namespace, findings: Findings) -> Inventory:
    # Ansible reads its settings when it is imported.
    os.environ.setdefault("ANSIBLE_INVENTORY_ENABLED", INVENTORY_PLUGINS)
    os.environ.setdefault("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
    from ansible.errors import AnsibleError

    from .. import ansible_private
    from ..planning import variables

    sources = options.inventory or ansible_private.default_sources()
    for source in sources:
        if "," not in source and not os.path.exists(source):
            raise BadInput(
                f"the inventory {source} does not exist. Name one with -i, or write one with `sparkfleet init DIR`."
            )
    try:
        inventory, vault = ansible_private.read_inventory(
            sources, options.extra_vars, options.vault_id, options.vault_password_file, options.ask_vault_pass
        )
        found = {
            name: variables.collect(given, inventory.loader, findings.about(name))
            for name, given in inventory.variables()
        }
        chosen = [name for name in inventory.within(options.limit) if name in found]
    except (AnsibleError, RecursionError) as error:
        reason = " ".join(str(error).split())[:400]
        raise BadInput(f"cannot read the inventory {', '.join(sources)}: {reason}") from None
    if found and not chosen:
        raise BadInput(f"--limit {options.limit} matches no host.")
    groups = {name: hosts for name, hosts in inventory.groups().items() if name != "all"} | {"all": []}
    return Inventory(found, chosen, variables.locate(inventory, sources, findings), list(sources), groups, vault)
