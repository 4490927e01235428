"""What a run's tasks know of every host in the inventory, also of those that the run does not look at."""

from typing import TypedDict

from ...module_utils.contract.access import Tunnel


class HostDescription(TypedDict):
    # The names of the models that it offers, with their aliases.
    names: list[str]
    # The model that answers to each of those names.
    answering: dict[str, str]
    # Each of those models' task, and its engine.
    models: dict[str, str]
    engines: dict[str, str]
    # How many requests they take at once, together.
    slots: int
    # Its own addresses on the link, and the address of each host with which it shares a model.
    link: list[str]
    link_peers: dict[str, str]
    # In a ring: the neighbour's address by which each other host is reached.
    link_routes: dict[str, str]
    monitor: bool
    watched: bool
    may_be_off: bool
    ssh_address: str
    ssh_port: str
    address: str
    # Whether the user set that address for other hosts to use.
    address_is_chosen: bool
    door_port: int
    gateway: bool
    # 0 unless it is the fleet's cache.
    cache_port: int
    # Where it serves blobs: as the cache, or while it shares an image.
    blob_port: int
    # Whether clients can reach it.
    entrance: bool
    # For a relay: each host's tunnel to it.
    tunnels: dict[str, Tunnel]
