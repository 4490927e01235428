"""The record of an engine: all that the rest of sparkfleet knows of it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ...module_utils.contract.fetching import GpuProbe
from ...module_utils.contract.release import Release, Traits
from ...module_utils.contract.words import FreeForm
from ..findings import BadInput

TEMPLATE_PATH = "/etc/sparkfleet/chat_template.jinja"
# The role of a LoRA adapter's files.
LORA = "lora"
OWNED_BY_SPARKFLEET = {
    "host": "Engines always listen on loopback; remove it.",
    "port": "Set port in the model's entry, beside args.",
    "api-key": "Arguments show in ps and logs; set sparkfleet_api_key.",
    "hf-token": "Arguments show in ps and logs; set sparkfleet_hf_token.",
    "model": "Set model in the entry, beside args.",
}
NAMED_BY_ENTRY = "The entry's key is the model's name; put further names in aliases."


@dataclass(frozen=True)
class Source:
    """Where a model's files come from: a `path` on the host, or a `repository` on the hub or in Ollama's library."""

    path: str = ""
    repository: str = ""
    selector: str = ""
    revision: str = "main"
    in_library: bool = False
    # For files beside the model's own: draft, projector, tokenizer or lora.
    role: str = ""

    @property
    def pin_key(self) -> str:
        return f"ollama:{self.repository}:{self.selector}" if self.in_library else f"{self.repository}@{self.revision}"


_REPOSITORY = re.compile(r"(?:(?:https://)?(?:huggingface|hf)\.co/)?((?:\w[\w.-]*/)?\w[\w.-]*)(?::(\S+))?", re.ASCII)


def model_source(text: str) -> Source:
    """Parse an entry's `model`."""
    if text.startswith("/") and text.strip("/"):
        return Source(path=text.rstrip("/"))
    if not (match := _REPOSITORY.fullmatch(text.strip())):
        raise BadInput(
            f"model {text!r} must be a Hugging Face id such as ORG/NAME, or an absolute path on the host "
            "(~ and $HOME are not expanded)."
        )
    return Source(repository=match[1], selector=match[2] or "")


def hub_source(value: Any, role: str) -> Source | None:
    """Return the second model that an argument names, if that is on the hub."""
    match = _REPOSITORY.fullmatch(value) if isinstance(value, str) else None
    return Source(repository=match[1], selector=match[2] or "", role=role) if match and "/" in match[1] else None


class Problem(NamedTuple):
    """A mistake in a model's settings. `key` is the setting at fault, such as model or args.seed."""

    key: str
    text: str


class Mount(NamedTuple):
    """Which `subfolder` of the stored weights appears at which `path` in the container."""

    subfolder: str
    path: str


class Need(NamedTuple):
    """What must be free at the start: a `share` of each of so many `cards` (0 for all), or `bytes` over them."""

    share: float = 0
    bytes: int = 0
    cards: int = 0


def positive_count(value: object, otherwise: int) -> int:
    """Read a flag or variable that counts something. Any other value is left for the engine's own parser to judge."""
    return int(str(value)) if re.fullmatch(r"0*[1-9][0-9]{0,8}", str(value)) else otherwise


class Engine(ABC):
    """An engine. Only `name`, `key_variable` and the two abstract methods have no default.

    What reaches a release's id must never change for an engine that has been released: the command, `environment`,
    `choose_files`, `mount`, `traits`, `docker_options` and `command_has_names`.
    """

    # As users write it. Also the key of its defaults, and the name of its template.
    name: ClassVar[str]
    # The variable in which it gets its API key.
    key_variable: ClassVar[str]
    # False if someone else runs the server.
    is_managed: ClassVar[bool] = True
    traits: ClassVar[Traits] = {}
    docker_options: ClassVar[tuple[str, ...]] = ()
    # Whether its command has the port and every alias. If not, they are added to the release's id.
    command_has_names: ClassVar[bool] = False
    # Whether one model can run on several hosts: see `node_settings`.
    spans_hosts: ClassVar[bool] = False

    # The flags that take `chat_template` and `thinking`. Without one, that key is refused.
    template_flag: ClassVar[str] = ""
    template_arguments_flag: ClassVar[str] = ""
    # The long flag for each short one.
    short_flags: ClassVar[Mapping[str, str]] = {}
    # Flags that users may not set, each with what to do instead.
    reserved: ClassVar[Mapping[str, str]] = OWNED_BY_SPARKFLEET
    # Regular expressions for the flags that take JSON, and for those that the planner reads as numbers.
    json_flags: ClassVar[str] = ""
    numeric_flags: ClassVar[str] = ""

    # Whether the fit estimate holds for it: vLLM's if it takes a share of memory, and else llama.cpp's.
    has_estimate: ClassVar[bool] = False
    # Its flag for that share, and whether that is of the free memory and leaves out the engine's overhead.
    share_flag: ClassVar[str] = "gpu-memory-utilization"
    shares_free_memory: ClassVar[bool] = False
    # For one that takes a share: the flag for the longest context, and what it does without that or kv-cache-dtype.
    context_flag: ClassVar[str] = "max-model-len"
    default_context: ClassVar[int | None] = None
    default_cache_type: ClassVar[str] = "auto"

    @abstractmethod
    def choose_files(self, names: list[str], source: Source) -> list[str]:
        """Choose the files of a repository that this engine can load."""

    @abstractmethod
    def rehearsal(self, argv: list[str]) -> list[str]:
        """Return a command that fails in the image if the engine would refuse these arguments."""

    def gpu_probe(self, release: Release) -> GpuProbe | None:
        """Return a test for an engine that would go on with the CPU if it could not use the GPU."""
        return None

    def words(self, flag: str, value: bool | list[str]) -> list[str]:
        """Write one flag for the command line."""
        if isinstance(value, bool):
            return [f"--{flag}" if value else f"--no-{flag}"]
        return [f"--{flag}", *value]

    def problems(self, args: FreeForm, source: Source) -> list[Problem]:
        """List what this engine cannot do with these settings."""
        return []

    def entry_problems(self, values: FreeForm) -> list[Problem]:
        """List what it cannot do with the entry's other keys, among which is the model's `name`."""
        problems = (
            [Problem("command", "command is for engine: container. Put flags in args.")] if "command" in values else []
        )
        made = [key for key in ("patches", "image_from") if values.get(key) and not self.is_managed]
        return problems + [Problem(key, f"{key} needs an engine that sparkfleet runs. Remove it.") for key in made]

    def lora_flags(self, adapters: dict[str, Source]) -> FreeForm:
        """Return the flags that serve each adapter under its name."""
        raise BadInput(f"loras needs vLLM, since {self.name} cannot choose an adapter by a request's model alone.")

    def share(self, args: FreeForm) -> float:
        """Return the share of memory that it takes, or 0 if it takes what it needs."""
        return 0

    def tensor_ranks(self, args: FreeForm) -> int:
        """Count the GPUs among which each layer's heads are divided."""
        return 1

    def source(self, text: str) -> Source:
        """Parse an entry's `model`."""
        return model_source(text)

    def environment(self, port: int) -> dict[str, str]:
        """Return the variables that sparkfleet sets, and that users may not."""
        return {}

    def host_env(self, start_seconds: float) -> dict[str, str]:
        """Return variables that users may overrule, and that are no part of the release's id."""
        return {}

    def in_one_format(self, names: list[str], args: FreeForm) -> list[str]:
        """Of a repository that has its weights in two formats, leave out the one that will not be loaded."""
        return names

    def mount(self, source: Source, commit: str) -> Mount:
        """Place pinned weights in the container."""
        return Mount(f"snapshots/{commit}", f"/models/{source.repository}")

    def model_argument(self, source: Source, files: list[str]) -> str:
        """Name the model as the command does. `files` is empty while the lock file has no pin."""
        return source.path or f"/models/{source.repository}"

    def companions(self, args: FreeForm, env: dict[str, str], source: Source) -> dict[str, Source]:
        """Find the further files that the arguments name, by flag."""
        return {}

    def companion_value(self, given: Any, source: Source, files: list[str]) -> Any:
        """Return what the engine is told in such a flag."""
        return self.model_argument(source, files)

    def memory(self, args: FreeForm, weight_bytes: int, on_gpu: bool) -> Need:
        """Return what must be free at the start."""
        return Need(bytes=weight_bytes)

    def ranks(self, args: FreeForm) -> int:
        """Count the GPUs that it insists on."""
        return 1

    def slot_count(self, args: FreeForm, env: dict[str, str]) -> int:
        """Count the requests that it works on at once."""
        return 1

    def node_settings(self, args: FreeForm, addresses: list[str], rank: int) -> tuple[FreeForm, dict[str, str]]:
        """Return the flags and variables for one of the hosts that share a model. A flag with None is removed."""
        return {}, {}
