"""Plans every host from its variables."""

import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ..findings import BadInput, Findings, nearest
from . import access_rules, hardware, lockfile, nodes
from .catalog import Catalog
from .lockfile import Lock
from .model import plan_model
from .place import PLACE, Place
from .plans import FleetPlan, HostPlan
from .schema import NAME_PATTERN, NAME_RULE, PREFIX, Entry, Settings, salvage

FIRST_PORT = 8000
NO_HOSTS = (
    "the inventory has no hosts. Name it with -i, and list a host in it; `sparkfleet init DIR` writes one to edit."
)


def _assign_ports(host: HostPlan, wanted: dict[str, int | None], findings: Findings) -> None:
    free = (port for port in itertools.count(FIRST_PORT) if port not in wanted.values())
    ports = {name: port or next(free) for name, port in wanted.items()}
    for port, count in Counter(ports.values()).items():
        if count > 1:
            names = " and ".join(name for name in ports if ports[name] == port)
            findings.error(f"sparkfleet_models: {names} are both on port {port}. Give each a port of its own.")
    for name, model in host.models.items():
        model.port = ports[name]
        if not wanted[name] and not model.engine.is_managed:
            findings.about(host.name, name).warn(
                f"it is looked for on port {model.port}. Set port to the external server's; LM Studio's is 1234."
            )
        elif not wanted[name] and model.port != FIRST_PORT:
            findings.about(host.name, name).warn(
                f"it has port {model.port} by its place in the list. Set port: {model.port} so that it stays there."
            )


def _check_sharing(host: HostPlan, findings: Findings) -> None:
    for name, count in Counter(name for model in host.models.values() for name in model.names).items():
        if count > 1:
            findings.error(f"sparkfleet_models: two models answer to {name}. Remove it from the aliases.")
    shares: dict[str, dict[str, float]] = {}
    for model in host.models.values():
        need = model.engine.memory(model.merged.args, 0, host.hardware != "cpu")
        for device in host.devices(model) if 0 < need["share"] <= 1 and not host.assumed else []:
            shares.setdefault(device.replace("=all", "=0"), {})[model.name] = need["share"]
    for users in shares.values():
        if round(sum(users.values()), 6) > 1:
            findings.error(
                f"sparkfleet_models: {' and '.join(users)} together ask for {sum(users.values()):g} of one GPU's "
                "memory. Lower args.gpu-memory-utilization, or give each its own gpus."
            )


def plan_host(
    name: str, variables: dict[str, Any], detected: str | None, catalog: Catalog, findings: Findings
) -> HostPlan:
    settings = salvage(Settings, {key: each for key, each in variables.items() if key != PLACE}, PREFIX, findings.error)
    if settings.hardware and settings.hardware not in hardware.names():
        findings.error(
            f"sparkfleet_hardware {settings.hardware} is not known. {nearest(settings.hardware, hardware.names())} "
            "Any other card is nvidia; or remove the variable, and it is detected."
        )
        settings.hardware = None
    if settings.tunnel and settings.tunnel.relay == name:
        settings.tunnel = None  # set for a group that the relay is in too
    known = settings.hardware or detected
    host = HostPlan(name, settings, known or hardware.ASSUMED, assumed=not known, place=variables.get(PLACE) or Place())
    ports = {}
    for model_name, given in settings.models.items():
        about, before = findings.about(name, model_name), len(findings.items)
        if not re.fullmatch(NAME_PATTERN, model_name, re.ASCII):
            about.error(f"the name in sparkfleet_models {NAME_RULE}")
        entry = salvage(Entry, given, f"sparkfleet_models.{model_name}.", about.error)
        override = None
        if model_name in settings.overrides:
            override = salvage(
                Entry, settings.overrides[model_name], f"sparkfleet_overrides.{model_name}.", about.error
            )
        ports[model_name] = (override and override.port) or entry.port
        if len(findings.items) > before and not (entry.recipe or entry.model):
            continue  # a second message would only repeat the first
        kind = _assumed_for(entry, override, catalog) if host.assumed else host.hardware
        if model := plan_model(model_name, entry, override, kind, catalog, about):
            host.models[model_name] = model
            ports[model_name] = model.merged.values.get("port")
    _assign_ports(host, ports, findings)
    _check_sharing(host, findings)
    return host


def _assumed_for(entry: Entry, override: Entry | None, catalog: Catalog) -> str:
    """Hardware that the recipe has settings for, so that a guess causes no error."""
    name = (override and override.recipe) or entry.recipe
    try:
        variants = list(catalog.recipe(name).variants) if name else []
    except BadInput:
        variants = []
    return variants[0] if variants and hardware.ASSUMED not in variants else hardware.ASSUMED


def open_lock(folder: Path, findings: Findings) -> Lock:
    try:
        return lockfile.load(folder)
    except BadInput as error:
        findings.error(str(error))
        return Lock()


def plan_fleet(
    variables: dict[str, dict[str, Any]],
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
    served = {model for host in hosts.values() for model in host.settings.models}
    for host in hosts.values():
        for model in sorted(set(host.settings.overrides) - served):
            advice = nearest(model, served) if served else "Add it to sparkfleet_models."
            findings.about(host.name, model).error(f"sparkfleet_overrides.{model} matches no host's model. {advice}")
    if hosts and not served and not findings.failed:
        findings.warn("no host has sparkfleet_models, so nothing will be served.")
    plan = FleetPlan(folder, lock, hosts)
    nodes.join(hosts, findings)
    access_rules.check(plan, findings)
    return plan
