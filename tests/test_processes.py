"""Who listens on a port, by this machine's own /proc."""

import os
import socket

from ansible_collections.sparkfleet.kit.plugins.module_utils.host.base import processes


def test_every_listener_is_found_beside_open_connections_and_a_closed_port_has_none():
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(20)]
    ports = [each.getsockname()[1] for each in servers]
    with socket.create_connection(("127.0.0.1", ports[0])) as client:
        found = processes.listeners([*ports, client.getsockname()[1]])
    assert {port: holder["pid"] for port, holder in found.items()} == dict.fromkeys(ports, os.getpid())
    for each in servers:
        each.close()
    assert processes.listeners(ports) == {}
