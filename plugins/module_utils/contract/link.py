"""The cable between hosts that share a model."""

from pathlib import Path
from typing import TypedDict

UNIT = "sparkfleet-link.service"
CONFIG = Path("/etc/sparkfleet-link.json")
# Each host tells its state on the first, and the ranks meet on the second.
STATE_PORT, MASTER_PORT = 29500, 29501


class _EveryLinkConfig(TypedDict):
    host: str
    # With their prefix, by interface. The ranks meet on the first.
    addresses: dict[str, str]
    mtu: int


class LinkConfig(_EveryLinkConfig, total=False):
    """What is in CONFIG."""

    # The interfaces that get their address from the owner's own network settings.
    adopted: list[str]


class LinkProofRequest(TypedDict):
    # The other hosts' addresses, by name.
    peers: dict[str, str]
