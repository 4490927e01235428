"""Plans every host from its variables."""

import itertools
import re
from collections import Counter
from pathlib import Path

from ...module_utils.contract.words import FreeForm
from ..findings import BadInput, Findings, nearest
from . import access_rules, hardware, lockfile, nodes
from .catalog import Catalog
from .lockfile import Lock
from .model import ModelPlan
from .model_planner import plan_model
from .place import PLACE, Place
from .plans import FleetPlan, HostPlan
from .schema import NAME_PATTERN, NAME_RULE, PREFIX, Entry, Settings, salvage

FIRST_PORT = 8000
NO_HOSTS = (
    "the inventory has no hosts. Name it with -i, and list a host in it; `sparkfleet init DIR` writes one to edit."
)


def _assign_ports(host: HostPlan, wanted: dict[str, int | None], findings: Findings) -> None:
    """Give each model its port. `wanted` also has the entries that could not be planned, so that no port shifts."""
    free = (port for port in itertools.count(FIRST_PORT) if port not in wanted.values())
    ports = {name: port or next(free) for name, port in wanted.items()}
    for port, count in Counter(ports.values()).items():
        if count > 1:
            names = " and ".join(name for name in ports if ports[name] == port)
            findings.error(f"sparkfleet_models: {names} are both on port {port}. Give each a port of its own.")
    for name, model in host.models.items():
        model.port = ports[name]
        if not wanted[name]:
            _warn_of_chosen_port(model, findings.about(host.name, name))


def _warn_of_chosen_port(model: ModelPlan, findings: Findings) -> None:
    if not model.engine.is_managed:
        findings.warn(f"it is looked for on port {model.port}. Set port to the external server's; LM Studio's is 1234.")
    elif model.port != FIRST_PORT:
        findings.warn(
            f"it has port {model.port} by its place in the list. Set port: {model.port} so that it stays there."
        )


def _check_names(host: HostPlan, findings: Findings) -> None:
    for name, count in Counter(name for model in host.models.values() for name in model.names).items():
        if count > 1:
            findings.error(f"sparkfleet_models: two models answer to {name}. Remove it from the aliases.")


def _check_shares(host: HostPlan, findings: Findings) -> None:
    """Refuse models whose shares of one GPU add up to more than all of it."""
    shares: dict[str, dict[str, float]] = {}
    for model in host.models.values():
        share = model.engine.memory(model.merged.args, 0, host.hardware != "cpu").share
        if 0 < share <= 1:
            for device in host.devices(model):
                shares.setdefault(device.replace("=all", "=0"), {})[model.name] = share
    for everyone in shares.values():
        users = {name: everyone[name] for name in host.at_once(everyone)}
        if round(sum(users.values()), 6) > 1:
            findings.error(
                f"sparkfleet_models: {' and '.join(users)} together ask for {sum(users.values()):g} of one GPU's "
                "memory. Lower args.gpu-memory-utilization, or give each its own gpus."
            )


def _check_on_demand(host: HostPlan, findings: Findings) -> None:
    for name, model in host.models.items():
        about, where = findings.about(host.name, name), f"sparkfleet_models.{name}"
        if not model.is_on_demand:
            if "idle_minutes" in model.merged.values:
                about.warn(f"{where}.idle_minutes has no effect without on_demand: true.")
        elif model.node_count > 1:
            about.error(
                f"{where} spans hosts, and so cannot be on_demand: each host makes room by itself, and the ranks can "
                "only start together. Remove on_demand."
            )
        elif not model.engine.is_managed:
            about.error(f"{where} is an external server, which sparkfleet cannot start. Remove on_demand.")
        elif host.settings.tokios and not host.settings.tokios.gateway_key:
            about.error(
                f"{where} is on_demand, but the Tokios connector calls engines directly and could not start it. "
                "Set sparkfleet_tokios.gateway_key to the name of a key."
            )
        elif not (host.has_entrance or host.place.gateways):
            about.warn(
                "it is on_demand, but only a request through a gateway starts it. Set sparkfleet_open_to_lan: true, "
                f"or load it with `sparkfleet start --model {name}`."
            )


def _settings(name: str, variables: FreeForm, findings: Findings) -> Settings:
    settings = salvage(Settings, {key: each for key, each in variables.items() if key != PLACE}, PREFIX, findings.error)
    if settings.hardware and settings.hardware not in hardware.names():
        findings.error(
            f"sparkfleet_hardware {settings.hardware} is not known. {nearest(settings.hardware, hardware.names())} "
            "Any other card is nvidia; or remove the variable, and it is detected."
        )
        settings.hardware = None
    if settings.tunnel and settings.tunnel.relay == name:
        settings.tunnel = None  # set for a group that the relay is in too
    return settings


def _add_model(host: HostPlan, name: str, catalog: Catalog, findings: Findings) -> int | None:
    """Plan one of a host's entries, if it can be planned, and return the port that it asks for."""
    before = len(findings.items)
    if not re.fullmatch(NAME_PATTERN, name, re.ASCII):
        findings.error(f"the name in sparkfleet_models {NAME_RULE}")
    entry = salvage(Entry, host.settings.models[name], f"sparkfleet_models.{name}.", findings.error)
    override, port = None, entry.port
    if name in host.settings.overrides:
        override = salvage(Entry, host.settings.overrides[name], f"sparkfleet_overrides.{name}.", findings.error)
        port = override.port or port
    if len(findings.items) > before and not (entry.recipe or entry.model):
        return port  # a second message would only repeat the first
    kind = _assumed_for(entry, override, catalog) if host.assumed else host.hardware
    model = plan_model(name, entry, override, kind, catalog, findings)
    if not model:
        return port
    host.models[name] = model
    return model.merged.values.get("port")


def plan_host(name: str, variables: FreeForm, detected: str | None, catalog: Catalog, findings: Findings) -> HostPlan:
    """Plan one host from its variables, and from the hardware that an inspection `detected`."""
    settings = _settings(name, variables, findings)
    known = settings.hardware or detected
    host = HostPlan(name, settings, known or hardware.ASSUMED, assumed=not known, place=variables.get(PLACE) or Place())
    ports = {model: _add_model(host, model, catalog, findings.about(name, model)) for model in settings.models}
    _assign_ports(host, ports, findings)
    _check_names(host, findings)
    _check_on_demand(host, findings)
    if not host.assumed:
        _check_shares(host, findings)
    return host


def _assumed_for(entry: Entry, override: Entry | None, catalog: Catalog) -> str:
    """Guess hardware that the recipe has settings for, so that a guess causes no error."""
    name = (override and override.recipe) or entry.recipe
    try:
        variants = list(catalog.recipe(name).variants) if name else []
    except BadInput:
        variants = []  # planning the model reports it
    return variants[0] if variants and hardware.ASSUMED not in variants else hardware.ASSUMED


def open_lock(folder: Path, findings: Findings) -> Lock:
    """Read the lock file. One that cannot be read is an error, and planning goes on without it to find more."""
    try:
        return lockfile.load(folder)
    except BadInput as error:
        findings.error(str(error))
        return Lock()


def _check_served(hosts: dict[str, HostPlan], findings: Findings) -> None:
    """Report overrides that match no model, and a fleet with no model at all."""
    served = {model for host in hosts.values() for model in host.settings.models}
    for host in hosts.values():
        for model in sorted(set(host.settings.overrides) - served):
            advice = nearest(model, served) if served else "Add it to sparkfleet_models."
            findings.about(host.name, model).error(f"sparkfleet_overrides.{model} matches no host's model. {advice}")
    if hosts and not served and not findings.failed:
        findings.warn("no host has sparkfleet_models, so nothing will be served.")


def _check_image_hosts(hosts: dict[str, HostPlan], findings: Findings) -> None:
    for host in hosts.values():
        for name, model in host.models.items():
            if model.image_from and model.image_from not in hosts:
                findings.about(host.name, name).error(
                    f"sparkfleet_models.{name}.image_from has {model.image_from}, which is no host of the inventory. "
                    f"{nearest(model.image_from, hosts)}"
                )


def plan_fleet(
    variables: dict[str, FreeForm],
    folder: Path,
    lock: Lock,
    findings: Findings,
    detected: dict[str, str] | None = None,
) -> FleetPlan:
    if not variables:
        findings.error(NO_HOSTS)
    catalog = Catalog(folder, lock)
    hosts = {
        name: plan_host(name, given, (detected or {}).get(name), catalog, findings.about(name))
        for name, given in variables.items()
    }
    _check_served(hosts, findings)
    _check_image_hosts(hosts, findings)
    plan = FleetPlan(folder, lock, hosts)
    nodes.join(hosts, findings)
    access_rules.check(plan, findings)
    return plan
