"""What the inventory alone can tell about access. No message holds a secret."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from ..findings import BadInput, Findings, nearest
from .plans import FleetPlan, HostPlan
from .schema import Key, Tokios

SHORTEST_GOOD_KEY = 20
RENEW_DAYS = 14


def allowed(key: Key, names: Iterable[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in key.models)]


def local_port(host: HostPlan) -> int:
    """Return the port at which a connector reaches the gateway with no TLS. The certificate is not for 127.0.0.1."""
    return host.settings.gateway_port + (2 if host.settings.gateway_certificate else 0)


def ports(host: HostPlan) -> dict[str, int]:
    """List the ports of the host's proxy, by the variable that sets each."""
    settings, found = host.settings, {}
    if host.has_entrance:
        found["sparkfleet_gateway_port"] = settings.gateway_port
        if settings.tokios and settings.tokios.gateway_key and settings.gateway_certificate:
            found["sparkfleet_gateway_port + 2"] = local_port(host)
    callers = {*(host.place.gateways if host.models else []), *(host.place.monitors if host.is_watched else [])}
    if callers - {host.name}:
        found["sparkfleet_door_port"] = settings.door_port
    if host.is_monitor and not host.place.is_alone:
        found["sparkfleet_metrics_port + 1"] = settings.metrics_port + 1
    return found


def service_ports(host: HostPlan) -> dict[str, int]:
    """List the ports of the host's other services, by the variable that sets each."""
    runs = {"cache_port": host.is_cache, "metrics_port": host.is_watched, "prometheus_port": host.is_monitor}
    return {f"sparkfleet_{name}": getattr(host.settings, name) for name in runs if runs[name]}


def _check_ports(host: HostPlan, findings: Findings) -> None:
    users = {f"sparkfleet_models.{name}.port": model.port for name, model in host.models.items()}
    taken = {port: variable for variable, port in users.items()}
    tunnels = {f"sparkfleet_tunnel.port of {name}": each["port"] for name, each in host.place.tunnels.items()}
    for variable, port in (ports(host) | tunnels | service_ports(host)).items():
        if taken.setdefault(port, variable) != variable:
            findings.error(f"{taken[port]} and {variable} are both port {port} here. Change one of them.")


def _check_keys(host: HostPlan, offered: set[str], findings: Findings) -> None:
    for name in set(host.settings.gateway_keys) & set(host.settings.issued_keys):
        findings.error(f"sparkfleet_gateway_keys.{name} was also made by `sparkfleet key`. Remove one of the two.")
    if not host.keys and not findings.failed:
        findings.warn("sparkfleet_gateway_keys is empty, so every request is refused. Run `sparkfleet key add NAME`.")
    uses = Counter(each.key for each in host.keys.values())
    if twins := [name for name, each in host.keys.items() if uses[each.key] > 1]:
        findings.error(f"sparkfleet_gateway_keys: {' and '.join(twins)} have the same key. Give each its own.")
    for name, each in host.keys.items():
        if len(each.key) < SHORTEST_GOOD_KEY:
            findings.warn(f"the key {name} is short enough to guess. `sparkfleet key add` makes a strong one.")
        if each.expires and each.expires < datetime.datetime.now(datetime.UTC).date().isoformat():
            findings.warn(f"the key {name} expired on {each.expires}. Revoke it, or move its expires.")
        for pattern in each.models if offered else []:
            if not any(fnmatchcase(model, pattern) for model in offered):
                findings.warn(
                    f"the key {name} has the pattern {pattern}, which no model matches. {nearest(pattern, offered)}"
                )


def _check_routes(host: HostPlan, tasks: dict[str, str], findings: Findings) -> None:
    """Check the host's routes against the fleet's names, which `tasks` has with the task of each."""
    for name, models in host.routes.items():
        variable = f"sparkfleet_routes.{name}"
        if name in tasks and name not in models:
            findings.error(f"{variable} has the name of a model, which it would hide. Rename it, or list that model.")
        for model in [each for each in models if each not in tasks]:
            advice = "A route cannot lead to a route." if model in host.routes else nearest(model, tasks)
            findings.error(f"{variable} has {model}, which is no host's model. {advice}")
        if len(kinds := sorted({tasks[each] for each in models if each in tasks})) > 1:
            findings.error(f"{variable} has models for {' and '.join(kinds)}. Keep those of one task.")


def _check_certificate(host: HostPlan, folder: Path, findings: Findings) -> None:
    settings = host.settings
    if not settings.gateway_certificate:
        if settings.gateway_certificate_key:
            findings.error("sparkfleet_gateway_certificate_key is set, and sparkfleet_gateway_certificate is not.")
        elif host.is_open or (settings.tunnel and not settings.tunnel.listen.startswith("127.")):
            where = "on all its addresses" if host.is_open else "on the relay"
            findings.warn(
                f"it serves plain HTTP {where}, so keys and prompts can be read on the way. "
                "For TLS, set sparkfleet_gateway_certificate."
            )
        return
    from . import certificate  # slow to import, and most fleets have none

    try:
        ends = certificate.load(settings, folder)[0].not_valid_after_utc
    except BadInput as error:
        return findings.error(str(error))
    if ends < datetime.datetime.now(datetime.UTC) + datetime.timedelta(RENEW_DAYS):
        findings.warn(f"sparkfleet_gateway_certificate is valid until {ends:%Y-%m-%d}. Renew it.")


def _check_tokios_program(tokios: Tokios, findings: Findings) -> None:
    if bool(tokios.id) != bool(tokios.token) or not (tokios.pairing_code or (tokios.token and tokios.program)):
        findings.error("sparkfleet_tokios needs id, token and program from the console, or else a pairing_code.")
    for architecture, program in tokios.program.items():
        if architecture not in ("amd64", "arm64") or bool(program.url) == bool(program.file):
            findings.error(
                f"sparkfleet_tokios.program.{architecture}: write amd64 or arm64, with sha256 and either url or file."
            )


def _check_tokios(host: HostPlan, tokios: Tokios, offered: set[str], findings: Findings) -> None:
    if host.settings.tunnel:
        findings.error("a host has one connector. Remove sparkfleet_tokios or sparkfleet_tunnel.")
    _check_tokios_program(tokios, findings)
    if tokios.gateway_key and tokios.gateway_key not in host.keys:
        findings.error("sparkfleet_tokios.gateway_key must be the name of a key. `sparkfleet key add NAME` makes one.")
    elif not (tokios.gateway_key or host.settings.models):
        findings.warn("it has sparkfleet_tokios and no models, so no connector runs. On a gateway, set gateway_key.")
    for name in set(tokios.deployments) - offered if offered else []:
        findings.error(f"sparkfleet_tokios.deployments.{name} is not a model. {nearest(name, offered)}")


def _link_tunnels(plan: FleetPlan, findings: Findings) -> None:
    for host in plan.hosts.values():
        if not (tunnel := host.settings.tunnel):
            continue
        about, relay = findings.about(host.name), plan.hosts.get(tunnel.relay)
        if not relay:
            about.error(f"sparkfleet_tunnel.relay must be a host in the inventory. Add {tunnel.relay} to it.")
        elif not (re.fullmatch(r"[\w.:-]+", address(relay), re.ASCII) and (relay.place.ssh_port or "22").isdecimal()):
            about.error(f"the relay {relay.name} has no usable address and port. Set its sparkfleet_address.")
        else:
            tls = bool(host.settings.gateway_certificate)
            relay.place.tunnels[host.name] = {"port": tunnel.port, "listen": tunnel.listen, "tls": tls}


def address(host: HostPlan) -> str:
    return host.settings.address or host.place.ssh_address or host.name


def check(plan: FleetPlan, findings: Findings) -> None:
    """Give each relay its tunnels, and check every host's ports, keys, certificate and connector."""
    _link_tunnels(plan, findings)
    if len(caches := [name for name, host in plan.hosts.items() if host.is_cache]) > 1:
        findings.error(f"the group caches has {' and '.join(caches)}. Keep one: a fleet has one cache.")
    tasks = {name: model.task for host in plan.hosts.values() for model in host.models.values() for name in model.names}
    if not any(host.routes for host in plan.hosts.values()) and any(h.settings.routes for h in plan.hosts.values()):
        findings.warn("sparkfleet_routes has no effect, as no gateway has it. Set it for a host in the group gateways.")
    ids = Counter(host.settings.tokios.id for host in plan.hosts.values() if host.settings.tokios)
    for host in plan.hosts.values():
        about = findings.about(host.name)
        offered = {*tasks, *host.routes}
        _check_ports(host, about)
        _check_routes(host, tasks, about)
        if host.has_entrance:
            _check_keys(host, offered, about)
            _check_certificate(host, plan.folder, about)
        if tokios := host.settings.tokios:
            _check_tokios(host, tokios, offered, about)
            if tokios.id and ids[tokios.id] > 1:
                about.warn("another host has the same sparkfleet_tokios.id. Create a connector for each host.")
