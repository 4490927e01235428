"""Measures a link by a short transfer. One that shows 200 Gbit/s can be in a state that carries 13."""

from __future__ import annotations

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ...contract.link import RATE_PORT

SECONDS = 0.5
# One TCP stream cannot fill a ConnectX-7.
STREAMS = 8
# A healthy port carries about half of what it shows, and a sick one a fifteenth.
SICK_BELOW = 1 / 8
_BLOCK = 1 << 20


def send(connection: socket.socket) -> None:
    zeros, deadline = bytes(_BLOCK), time.monotonic() + 2 * SECONDS
    with connection, suppress(OSError):  # the other end hangs up when it has seen enough
        connection.settimeout(1)
        while time.monotonic() < deadline:
            connection.sendall(zeros)


def _receive(address: str) -> float:
    """Return one stream's bytes a second."""
    with socket.create_connection((address, RATE_PORT), 3) as connection:
        space, count, began = bytearray(_BLOCK), 0, time.monotonic()
        while time.monotonic() - began < SECONDS and (got := connection.recv_into(space, 0, socket.MSG_TRUNC)):
            count += got
        return count / (time.monotonic() - began)


def megabits(address: str) -> float:
    """Return the rate at which a host's data arrives. Raises OSError if it sends none."""
    with ThreadPoolExecutor(STREAMS) as pool:
        return sum(pool.map(_receive, [address] * STREAMS)) * 8 / 1e6
