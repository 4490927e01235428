"""The cable between hosts that share a model."""

from pathlib import Path
from typing import TypedDict

UNIT = "sparkfleet-link.service"
CONFIG = Path("/etc/sparkfleet-link.json")
# Each host tells its state on the first, and the ranks meet on the second.
STATE_PORT, MASTER_PORT = 29500, 29501
# Here it sends zeros for a moment, by which another measures the link.
RATE_PORT = 29499


class _EveryLinkConfig(TypedDict):
    host: str
    # With their prefix, by interface. The ranks meet on the first.
    addresses: dict[str, str]
    mtu: int


class LinkConfig(_EveryLinkConfig, total=False):
    """What is in CONFIG."""

    # The interfaces that get their address from the owner's own network settings.
    adopted: list[str]
    # Only in a ring: for each other host's address, the neighbour's through which it is reached.
    routes: dict[str, str]


class LinkProofRequest(TypedDict):
    # The other hosts' addresses, by name.
    peers: dict[str, str]
