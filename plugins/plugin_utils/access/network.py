"""What one host's files need to know of the others. It holds no secret."""

import functools
import ipaddress
from dataclasses import dataclass, field

from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.release import is_worker
from .. import kit
from ..planning import access_rules, nodes
from ..planning.description import HostDescription
from ..planning.plans import FleetPlan, HostPlan
from ..runs.state import Run


@dataclass
class Bundle:
    """One service's files. `peers` is kept on the host, for runs in which those peers are not looked at."""

    service: str
    files: dict[str, str]
    summary: str
    secrets: dict[str, str] = field(default_factory=dict)
    peers: Doc = field(default_factory=dict)
    # What its proof is asked. A proof is repeated when this changes.
    proof: Doc = field(default_factory=dict)
    proof_secrets: dict[str, str] = field(default_factory=dict)

    @property
    def version(self) -> str:
        hidden = [self.secrets, self.proof_secrets]
        secret_version = kit.slow_hash(kit.canonical(hidden)) if any(hidden) else ""
        return kit.short_hash([self.files, self.summary, self.peers, self.proof, secret_version], 16)


def services(host: HostPlan, facts: Doc) -> list[str]:
    """A front door stays when its last model goes: it is needed until that has drained."""
    tokios, serves = host.settings.tokios, host.models or facts["servers"] or facts["access"]["certificate"]
    wanted = {
        "proxy": host.has_entrance or (host.place.gateways and serves) or (host.is_watched and not host.place.is_alone),
        "relay": host.place.tunnels,
        "connector": host.settings.tunnel or (tokios and (host.models or tokios.gateway_key)),
    }
    return [name for name in wanted if wanted[name]]


def _description(host: HostPlan) -> HostDescription:
    sharing = next((model.members for model in host.models.values() if model.members), None)
    link_peers = dict(zip(sharing.hosts, sharing.addresses, strict=True)) if sharing else {}
    link_peers.pop(host.name, None)
    models = host.offered.values()
    return HostDescription(
        names=[name for model in models for name in model.names],
        models={model.name: model.task for model in models},
        engines={model.name: model.engine_name for model in models},
        slots=sum(model.slots for model in models),
        link=nodes.link_addresses(host, sharing.rank if sharing else None),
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


def offered(survey: Doc) -> dict[str, Doc]:
    """A host's servers that take requests, which a worker's rank does not."""
    return {name: each for name, each in survey.get("servers", {}).items() if not is_worker(each["release"])}


class Network:
    def __init__(self, run: Run) -> None:
        self.run, self.hosts = run, run.network.get() or {}
        self.access: Doc = functools.cache(lambda host: run.access.get(host) or {})
        self.servers = functools.cache(lambda host: offered(run.sightings.get(host) or {}))

    def remembered(self, host: str, service: str) -> Doc:
        return self.access(host)["bundles"][service]["peers"]

    def served(self, host: str, healthy: bool = False) -> list[str]:
        servers = self.servers(host).values()
        chosen = [each for each in servers if not healthy or (each["health"] == "healthy" and not each["withheld"])]
        return [name for each in chosen for name in (each["release"]["name"], *each["release"]["aliases"])]

    def names(self, host: str) -> list[str]:
        """With those that are on their way out, and those that a held or failed host still has."""
        return sorted({*self.hosts[host]["names"], *self.served(host)})

    def address(self, host: str) -> str:
        """For other hosts, to which a name in our SSH settings may mean nothing, and loopback means themselves."""
        given = self.hosts[host]["address"]
        try:
            is_usable = not ipaddress.ip_address(given).is_loopback
        except ValueError:
            is_usable = False
        if is_usable or self.hosts[host]["address_is_chosen"]:
            return given
        return self.access(host).get("address") or kit.slug(given)
