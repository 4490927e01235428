"""A host's place in the inventory, apart from its sparkfleet variables."""

from dataclasses import dataclass, field

from ...module_utils.contract.access import Tunnel

PLACE = "@place"


@dataclass
class Place:
    gateways: list[str] = field(default_factory=list)
    ssh_address: str = ""
    ssh_port: str = ""
    caches: list[str] = field(default_factory=list)
    is_local: bool = False
    monitors: list[str] = field(default_factory=list)
    is_alone: bool = False
    # For a relay: each host's tunnel to it.
    tunnels: dict[str, Tunnel] = field(default_factory=dict)
