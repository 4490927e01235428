"""The part of the report that tells clients where to go."""

from ...module_utils.contract.legacy import Doc
from .. import kit
from ..planning import access_rules
from ..planning.fleet import FleetPlan, HostPlan


def _url(host: HostPlan, plan: FleetPlan, address: str, port: int) -> str:
    if not host.settings.gateway_certificate:
        return f"http://{f'[{address}]' if ':' in address else address}:{port}"
    from ..planning import certificate

    name = certificate.first_name(certificate.load(host.settings, plan.folder)[0])
    return f"https://{name or (f'[{address}]' if ':' in address else address)}:{port}"


def _entrances(host: HostPlan, plan: FleetPlan) -> list[Doc]:
    settings, found = host.settings, []
    behind = plan.hosts.values() if host.is_gateway else [host]
    tasks = {name: model.task for each in behind for name, model in each.offered.items()}
    models = {name: name for name in sorted(tasks, key=lambda name: tasks[name] != "chat")}
    ours = {"models": models, "keys": list(host.keys), "tokios": False}
    if host.is_open:
        url = _url(host, plan, access_rules.address(host), settings.gateway_port)
        found.append({"title": f"The gateway {host.name}" if host.is_gateway else host.name, "url": url, **ours})
    if tunnel := settings.tunnel:
        address = access_rules.address(plan.hosts[tunnel.relay]) if tunnel.listen == "0.0.0.0" else tunnel.listen
        title = f"{host.name}, through the relay {tunnel.relay},"
        found.append({"title": title, "url": _url(host, plan, address, tunnel.port), **ours})
    if tokios := settings.tokios:
        offered = (
            access_rules.allowed(host.keys[tokios.gateway_key], models) if tokios.gateway_key else list(host.offered)
        )
        names = {name: tokios.deployments.get(name, name) for name in offered}
        url = tokios.public_url.removesuffix("/v1")
        found.append(
            {"title": f"{host.name}, through Tokios,", "url": url, "models": names, "keys": [], "tokios": True}
        )
    return [each for each in found if each["models"]]


def text(plan: FleetPlan, hosts: list[str]) -> str:
    entrances = [each for name in hosts if name in plan.hosts for each in _entrances(plan.hosts[name], plan)]
    return kit.render("clients.txt.j2", entrances=entrances).strip() if entrances else ""
