"""Plans every host from its variables."""

import itertools
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..access import rules
from ..findings import BadInput, Findings, nearest
from . import hardware, lockfile, nodes
from .catalog import Catalog
from .lockfile import Lock
from .model import ModelPlan, plan_model
from .place import PLACE, Place
from .schema import NAME_PATTERN, NAME_RULE, PREFIX, Entry, Key, Settings, salvage

FIRST_PORT = 8000
NO_HOSTS = (
    "the inventory has no hosts. Name it with -i, and list a host in it; `sparkfleet init DIR` writes one to edit."
)


@dataclass
class HostPlan:
    name: str
    settings: Settings
    hardware: str
    assumed: bool
    models: dict[str, ModelPlan] = field(default_factory=dict)
    place: Place = field(default_factory=Place)

    @property
    def is_gateway(self) -> bool:
        return self.name in self.place.gateways

    @property
    def is_cache(self) -> bool:
        return self.name in self.place.caches

    @property
    def is_monitor(self) -> bool:
        return self.name in self.place.monitors

    @property
    def is_watched(self) -> bool:
        """Whether a monitor reads its metrics."""
        return bool(self.place.monitors and (self.models or self.has_entrance or self.is_cache or self.is_monitor))

    @property
    def offered(self) -> dict[str, ModelPlan]:
        """Its models without those of which it only runs a worker's rank."""
        return {name: model for name, model in self.models.items() if not model.is_worker}

    @property
    def is_open(self) -> bool:
        """Whether clients on its network can connect to it."""
        return self.is_gateway or self.settings.open_to_lan

    @property
    def has_entrance(self) -> bool:
        return self.is_open or bool(self.settings.tunnel)

    @property
    def keys(self) -> dict[str, Key]:
        return self.settings.issued_keys | self.settings.gateway_keys

    @property
    def hub(self) -> str:
        return self.settings.hf_endpoint or os.environ.get("HF_ENDPOINT", "").rstrip("/") or "https://huggingface.co"

    @property
    def hub_token(self) -> str:
        return self.settings.hf_token or os.environ.get("HF_TOKEN", "").strip()

    def devices(self, model: ModelPlan) -> list[str]:
        chosen = (
            [] if self.hardware == "cpu" or not model.engine.is_managed else model.merged.values.get("gpus", ["all"])
        )
        return [f"nvidia.com/gpu={gpu}" for gpu in dict.fromkeys(chosen)]


@dataclass
class FleetPlan:
    folder: Path
    lock: Lock
    hosts: dict[str, HostPlan]
    # What access.network.describe made of it.
    described: dict[str, Any] = field(default_factory=dict)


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
    rules.check(plan, findings)
    return plan
