"""Gives the hosts that share a model their addresses on the link, and in a ring their routes."""

import ipaddress

from .schema import Link

# A ConnectX-7 port is two interfaces, and NVIDIA's playbook gives each half a subnet.
HALVES = 2


def _address(link: Link, cable: int, half: int, rank: int) -> str:
    first = ipaddress.ip_network(link.first_subnet).network_address
    return f"{first + (HALVES * cable + half) * 256 + 10 + rank}/24"


def of_rank(link: Link, rank: int, count: int) -> list[str]:
    """List a host's addresses. The first is the one that the others call. In a ring, cable N leaves host N."""
    cables = [rank, (rank - 1) % count] if link.ring else [0]
    return [_address(link, cable, half, rank) for cable in cables for half in range(HALVES)]


def routes(link: Link, rank: int, count: int) -> dict[str, str]:
    """Return, for each other host's first address that is on no cable of this host, the neighbour that leads to it.

    Beyond its neighbours, traffic goes along the ranks and never round the ring's end, so both ways are the same.
    """
    if not link.ring:
        return {}
    following, previous = (rank + 1) % count, (rank - 1) % count
    onward, back = _address(link, rank, 0, following), _address(link, previous, 0, previous)
    others = [other for other in range(count) if other not in (rank, previous)]
    hops = {of_rank(link, other, count)[0]: onward if other == following or other > rank else back for other in others}
    return {target.partition("/")[0]: hop.partition("/")[0] for target, hop in hops.items()}
