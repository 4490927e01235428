"""The plan of one host, and of the fleet."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from .description import HostDescription
from .lockfile import Lock
from .model import ModelPlan
from .place import Place
from .schema import Key, Settings


@dataclass
class HostPlan:
    name: str
    settings: Settings
    hardware: str
    # Whether `hardware` is a guess, as nobody has stated it or looked at the host.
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
        tokios = self.settings.tokios
        return self.is_open or bool(self.settings.tunnel or (tokios and tokios.gateway_key))

    @property
    def routes(self) -> dict[str, list[str]]:
        return self.settings.routes if self.has_entrance else {}

    @property
    def keys(self) -> dict[str, Key]:
        return self.settings.issued_keys | self.settings.gateway_keys

    @property
    def hub(self) -> str:
        return self.settings.hf_endpoint or os.environ.get("HF_ENDPOINT", "").rstrip("/") or "https://huggingface.co"

    @property
    def hub_token(self) -> str:
        return self.settings.hf_token or os.environ.get("HF_TOKEN", "").strip()

    def at_once(self, sizes: dict[str, float]) -> list[str]:
        """Name those of these models that have to fit together: all that are always on, and the largest on demand."""
        on_demand = [name for name in sizes if self.models[name].is_on_demand]
        largest = max(on_demand, key=lambda name: sizes[name], default="")
        return [name for name in sizes if name == largest or name not in on_demand]

    def devices(self, model: ModelPlan) -> list[str]:
        """List the CDI names of the GPUs that a model's container gets."""
        if self.hardware == "cpu" or not model.engine.is_managed:
            return []
        return [f"nvidia.com/gpu={gpu}" for gpu in dict.fromkeys(model.merged.values.get("gpus", ["all"]))]


@dataclass
class FleetPlan:
    folder: Path
    lock: Lock
    hosts: dict[str, HostPlan]
    # What access.network.describe made of it.
    described: dict[str, HostDescription] = field(default_factory=dict)
