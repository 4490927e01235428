"""Where clients reach a fleet: for a run's report, and for `sparkfleet clients`."""

from typing import NamedTuple

from .. import kit
from ..planning import access_rules
from ..planning.plans import FleetPlan, HostPlan
from ..planning.schema import Tokios


class Entrance(NamedTuple):
    title: str
    url: str
    # Each model, and the name that clients ask for here.
    models: dict[str, str]
    # The names of its keys.
    keys: list[str]
    routes: dict[str, list[str]]
    tokios: bool = False


def _url(host: HostPlan, plan: FleetPlan, address: str, port: int) -> str:
    place = f"[{address}]" if ":" in address else address
    if not host.settings.gateway_certificate:
        return f"http://{place}:{port}"
    from ..planning import certificate  # slow to import, and most fleets have none

    name = certificate.first_name(certificate.load(host.settings, plan.folder)[0])
    return f"https://{name or place}:{port}"


def _through_tokios(host: HostPlan, tokios: Tokios, models: dict[str, str]) -> Entrance:
    offered = access_rules.allowed(host.keys[tokios.gateway_key], models) if tokios.gateway_key else list(host.offered)
    names = {name: tokios.deployments.get(name, name) for name in offered}
    return Entrance(
        f"{host.name}, through Tokios,", tokios.public_url.removesuffix("/v1"), names, [], host.routes, tokios=True
    )


def _entrances(host: HostPlan, plan: FleetPlan) -> list[Entrance]:
    settings, found = host.settings, []
    behind = plan.hosts.values() if host.is_gateway else [host]
    tasks = {name: model.task for each in behind for name, model in each.offered.items()}
    routes = {name: tasks[own[0]] for name, each in host.routes.items() if (own := [m for m in each if m in tasks])}
    tasks = routes | tasks
    models = {name: name for name in sorted(tasks, key=lambda name: tasks[name] != "chat")}
    if host.is_open:
        title = f"The gateway {host.name}" if host.is_gateway else host.name
        url = _url(host, plan, access_rules.address(host), settings.gateway_port)
        found.append(Entrance(title, url, models, list(host.keys), host.routes))
    if tunnel := settings.tunnel:
        address = access_rules.address(plan.hosts[tunnel.relay]) if tunnel.listen == "0.0.0.0" else tunnel.listen
        title = f"{host.name}, through the relay {tunnel.relay},"
        found.append(Entrance(title, _url(host, plan, address, tunnel.port), models, list(host.keys), host.routes))
    if settings.tokios:
        found.append(_through_tokios(host, settings.tokios, models))
    return [each for each in found if each.models]


def entrances(plan: FleetPlan, hosts: list[str]) -> list[Entrance]:
    """List these hosts' entrances, those of gateways first."""
    chosen = sorted((plan.hosts[name] for name in hosts if name in plan.hosts), key=lambda host: not host.is_gateway)
    return [each for host in chosen for each in _entrances(host, plan)]


def overview(plan: FleetPlan, hosts: list[str]) -> str:
    """Say what each of these hosts' entrances offers."""
    found = entrances(plan, hosts)
    return kit.render("clients.txt.j2", entrances=found).strip() if found else ""
