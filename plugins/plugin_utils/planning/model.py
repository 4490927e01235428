"""The plan of one model on one host."""

import functools
import re
import shlex
from dataclasses import dataclass, field
from typing import NamedTuple

from ...module_utils.contract.release import own_paths
from ...module_utils.contract.words import FreeForm
from .. import kit
from ..engines import ENGINES, Engine
from ..engines.base import Source
from . import arguments
from .budget import Budget
from .layers import Merged
from .lockfile import FilePin, Lock
from .patches import PatchFolder
from .references import Image
from .schema import Recipe, Vaulted

SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|APIKEY|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{(model|port|name)\}")
_split = functools.lru_cache(maxsize=256)(shlex.split)


class Shared(NamedTuple):
    """The settings, besides the image, that all hosts of one model must have in common. It is hashed as a list."""

    weights: str
    args: FreeForm
    env: dict[str, str]
    files: dict[str, str]


@dataclass
class Members:
    """The hosts that share one model, the leader first, and their addresses on the link."""

    hosts: list[str]
    addresses: list[str]
    rank: int
    shared: Shared


@dataclass
class ModelPlan:
    name: str
    engine_name: str
    merged: Merged
    image: Image
    source: Source
    files: dict[str, str]
    port: int = 0
    recipe: Recipe | None = None
    members: Members | None = None
    patches: list[PatchFolder] = field(default_factory=list)
    # Each LoRA adapter, by the name that clients ask for.
    loras: dict[str, Source] = field(default_factory=dict)
    # What `fit` found, once it has looked.
    estimate: Budget = field(default_factory=Budget)
    # On demand: its share of each card's spare memory, once `fit` has looked.
    room: dict[str, float] = field(default_factory=dict)

    @property
    def engine(self) -> Engine:
        return ENGINES[self.engine_name]

    @property
    def slug(self) -> str:
        return kit.slug(self.name)

    @property
    def own_names(self) -> list[str]:
        return list(dict.fromkeys([self.name, *self.merged.values.get("aliases", [])]))

    @property
    def names(self) -> list[str]:
        """All that clients can ask it for."""
        return [*self.own_names, *self.loras]

    @property
    def image_from(self) -> str:
        return self.merged.values.get("image_from", "")

    @property
    def base_key(self) -> str:
        """The lock file's name for its image before any patches."""
        return f"{self.image.key} from {self.image_from}" if self.image_from else self.image.key

    @property
    def image_key(self) -> str:
        """The lock file's name for the image that it runs."""
        if not self.patches:
            return self.base_key
        weights = self.source.path or self.pin_key
        return f"{self.base_key} patched {kit.short_hash([weights, *(each.hash for each in self.patches)], 12)}"

    @property
    def other_weights(self) -> list[Source]:
        """Its draft model, projector, tokenizer and adapters, as far as they are downloaded."""
        return [*self.companions.values(), *dict.fromkeys(each for each in self.loras.values() if each.repository)]

    @property
    def mounts(self) -> list[str]:
        return [*self.merged.values.get("mounts", []), *(each.path for each in self.loras.values() if each.path)]

    @property
    def slots(self) -> int:
        return self.engine.slot_count(self.merged.args, self.merged.env)

    @property
    def task(self) -> str:
        return self.merged.values.get("task", "chat")

    @property
    def is_on_demand(self) -> bool:
        return bool(self.merged.values.get("on_demand"))

    @property
    def node_count(self) -> int:
        nodes = self.merged.values.get("nodes", 1)
        return nodes if isinstance(nodes, int) else len(nodes)

    @property
    def is_worker(self) -> bool:
        return bool(self.members and self.members.rank)

    @property
    def pin_key(self) -> str:
        return self.source.pin_key

    @property
    def companions(self) -> dict[str, Source]:
        return self.engine.companions(self.merged.args, self.merged.env, self.source)

    @property
    def downloads(self) -> list[Source]:
        return [each for each in (self.source, *self.other_weights) if each.repository]

    @property
    def host_paths(self) -> list[str]:
        return own_paths(self.source.path, self.mounts)

    @property
    def env(self) -> dict[str, str]:
        return self.merged.env | self.engine.environment(self.port)

    @property
    def secret_env(self) -> dict[str, str]:
        env = self.merged.env.items()
        return {name: value for name, value in env if isinstance(value, Vaulted) or SECRET_NAME.search(name)}

    def weights(self, lock: Lock, source: Source | None = None) -> list[FilePin]:
        """List the files to fetch: none for a path on the host, nor while the lock file has no pin."""
        source = source or self.source
        if not source.repository or not (pin := lock.models.get(source.pin_key)):
            return []
        by_path = {file.path: file for file in pin.files}
        chosen = self.engine.choose_files(list(by_path), source)
        if pin.one_format:
            chosen = self.engine.in_one_format(chosen, self.merged.args)
        return [by_path[path] for path in chosen]

    def flags(self, lock: Lock | None = None) -> dict[str, list[str]]:
        """Write each flag's words. They are sorted, so that the order of writing is no part of a release."""
        args = dict(sorted(self.merged.args.items()))
        for flag, source in self.companions.items():
            files = [file.path for file in self.weights(lock, source)] if lock else []
            args[flag] = self.engine.companion_value(args[flag], source, files)
        return {flag: self.engine.words(flag, arguments.as_text(value)) for flag, value in args.items()}

    def argv(self, lock: Lock) -> list[str]:
        if not self.engine.is_managed:
            return []
        model = self.engine.model_argument(self.source, [file.path for file in self.weights(lock)])
        values: FreeForm = {"model": model, "names": self.own_names, "port": self.port}
        values["flags"] = self.flags(lock).values()
        fillings = {"model": model, "port": str(self.port), "name": self.name}
        command = self.merged.values.get("command", [])
        values["command"] = [_PLACEHOLDER.sub(lambda found: fillings[found[1]], word) for word in command]
        return list(_split(kit.render(f"serve/{self.engine_name}.j2", traits=self.engine.traits, **values)))
