"""What one host's files need to know of the others. It holds no secret."""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from ...module_utils.contract.access import AccessFacts, ConnectorPeers, Peers, ProxyPeers, RelayPeers, Service
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.release import is_on_demand, is_worker
from ...module_utils.contract.state import WELL, ServerSurvey
from .. import kit
from ..planning import access_rules, addresses, nodes
from ..planning.description import HostDescription
from ..planning.plans import FleetPlan, HostPlan


def services(host: HostPlan, facts: Facts) -> list[Service]:
    """List the services that a host needs. A front door stays when its last model goes, as that has to drain."""
    tokios, serves = host.settings.tokios, host.models or facts["servers"] or facts["access"]["certificate"]
    has_door = (host.place.gateways and serves) or (host.is_watched and not host.place.is_alone)
    wanted = {
        Service.PROXY: host.has_entrance or has_door,
        Service.RELAY: host.place.tunnels,
        Service.CONNECTOR: host.settings.tunnel or (tokios and (host.models or tokios.gateway_key)),
    }
    return [name for name in wanted if wanted[name]]


def _description(host: HostPlan) -> HostDescription:
    sharing = next((model.members for model in host.models.values() if model.members), None)
    link_peers = dict(zip(sharing.hosts, sharing.addresses, strict=True)) if sharing else {}
    link_peers.pop(host.name, None)
    models = host.offered.values()
    rank, count = (sharing.rank, len(sharing.hosts)) if sharing else (None, 1)
    return HostDescription(
        names=[name for model in models for name in model.names],
        answering={name: model.name for model in models for name in model.names},
        models={model.name: model.task for model in models},
        engines={model.name: model.engine_name for model in models},
        slots=sum(model.slots for model in models),
        link=nodes.link_addresses(host, rank, count),
        link_routes=addresses.routes(host.settings.link, rank, count)
        if host.settings.link and rank is not None
        else {},
        link_peers=link_peers,
        monitor=host.is_monitor,
        watched=host.is_watched,
        may_be_off=host.settings.may_be_off,
        ssh_address=host.place.ssh_address,
        ssh_port=host.place.ssh_port or "22",
        address=access_rules.address(host),
        address_is_chosen=bool(host.settings.address),
        door_port=host.settings.door_port,
        gateway=host.is_gateway,
        cache_port=host.settings.cache_port if host.is_cache else 0,
        blob_port=host.settings.cache_port,
        entrance=host.has_entrance,
        tunnels=host.place.tunnels,
    )


def describe(plan: FleetPlan) -> dict[str, HostDescription]:
    """Describe every host of the plan. The result is kept with the plan."""
    if not plan.described:
        plan.described = {name: _description(host) for name, host in plan.hosts.items()}
    return plan.described


def has_job(described: HostDescription | None) -> bool:
    """Tell whether a host has a job besides serving models."""
    if not described:
        return False
    return bool(described["entrance"] or described["tunnels"] or described["cache_port"] or described["monitor"])


def offered(servers: dict[str, ServerSurvey]) -> dict[str, ServerSurvey]:
    """Keep the servers that take requests, which a worker's rank does not."""
    return {name: each for name, each in servers.items() if not is_worker(each["release"])}


@dataclass
class Network:
    """The whole inventory, with what a run has found on those hosts that it has looked at."""

    hosts: dict[str, HostDescription]
    # Takes a host's name. The first gives None, and the second nothing, for a host that was not looked at.
    seen: Callable[[str], AccessFacts | None]
    all_servers: Callable[[str], dict[str, ServerSurvey]]

    def access(self, host: str) -> AccessFacts:
        """Return the facts of a host that the run must have looked at."""
        if facts := self.seen(host):
            return facts
        raise KeyError(host)

    def certificate(self, host: str) -> str:
        """Return the certificate of a host's proxy, or nothing if it has none or was not looked at."""
        facts = self.seen(host)
        return facts["certificate"] if facts else ""

    def servers(self, host: str) -> dict[str, ServerSurvey]:
        return offered(self.all_servers(host))

    def _remembered(self, host: str, service: Service) -> Peers:
        return self.access(host)["bundles"][service]["peers"]

    def proxy_peers(self, host: str) -> ProxyPeers:
        """Return what a host's proxy was last told of others. The next two do so for its other services."""
        return cast(ProxyPeers, self._remembered(host, Service.PROXY) or {"doors": {}, "gateways": {}})

    def relay_peers(self, host: str) -> RelayPeers:
        return cast(RelayPeers, self._remembered(host, Service.RELAY))

    def connector_peers(self, host: str) -> ConnectorPeers:
        return cast(ConnectorPeers, self._remembered(host, Service.CONNECTOR))

    def served(self, host: str, healthy: bool = False) -> list[str]:
        """List the names that a host's servers answer to; if `healthy`, only of those that clients can reach now."""
        servers = list(self.servers(host).values())
        if healthy:
            servers = [each for each in servers if each["health"] in WELL and not each["withheld"]]
        return [name for each in servers for name in (each["release"]["name"], *each["release"]["aliases"])]

    def on_demand(self, host: str) -> list[str]:
        """List those of the names that a host serves whose model starts on demand."""
        releases = [each["release"] for each in self.servers(host).values() if is_on_demand(each["release"])]
        return [name for each in releases for name in (each["name"], *each["aliases"])]

    def names(self, host: str) -> list[str]:
        """List a host's planned names, with those on their way out and those that a held or failed host still has."""
        return sorted({*self.hosts[host]["names"], *self.served(host)})

    def address(self, host: str) -> str:
        """Choose a host's address for the others. To them a name in our SSH settings, or loopback, is of no use."""
        given = self.hosts[host]["address"]
        try:
            is_usable = not ipaddress.ip_address(given).is_loopback
        except ValueError:
            is_usable = False
        if is_usable or self.hosts[host]["address_is_chosen"]:
            return given
        facts = self.seen(host)
        return (facts and facts["address"]) or kit.slug(given)
