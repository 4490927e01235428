"""What the planner needs to know of an engine."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ...module_utils.contract.legacy import Doc
from ..findings import BadInput

TEMPLATE_PATH = "/etc/sparkfleet/chat_template.jinja"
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
    # For files beside the model's own: draft, projector or tokenizer.
    role: str = ""

    @property
    def pin_key(self) -> str:
        return f"ollama:{self.repository}:{self.selector}" if self.in_library else f"{self.repository}@{self.revision}"


_REPOSITORY = re.compile(r"(?:(?:https://)?(?:huggingface|hf)\.co/)?((?:\w[\w.-]*/)?\w[\w.-]*)(?::(\S+))?", re.ASCII)


def model_source(text: str) -> Source:
    if text.startswith("/") and text.strip("/"):
        return Source(path=text.rstrip("/"))
    if not (match := _REPOSITORY.fullmatch(text.strip())):
        raise BadInput(
            f"model {text!r} must be a Hugging Face id such as ORG/NAME, or an absolute path on the host "
            "(~ and $HOME are not expanded)."
        )
    return Source(repository=match[1], selector=match[2] or "")


def hub_source(value: Any, role: str) -> Source | None:
    """The second model that an argument names, if that is on the hub."""
    match = _REPOSITORY.fullmatch(value) if isinstance(value, str) else None
    return Source(repository=match[1], selector=match[2] or "", role=role) if match and "/" in match[1] else None


class Engine(ABC):
    key_variable: ClassVar[str]
    template_flag: ClassVar[str] = ""
    template_arguments_flag: ClassVar[str] = ""
    short_flags: ClassVar[Mapping[str, str]] = {}
    reserved: ClassVar[Mapping[str, str]] = {}
    json_flags: ClassVar[str] = ""
    numeric_flags: ClassVar[str] = ""
    # False if someone else runs the server.
    is_managed: ClassVar[bool] = True
    # What a host has to know of it beyond vLLM's and llama.cpp's ways: see docs/formats.md.
    traits: ClassVar[Mapping[str, str]] = {}
    # The flag for how many requests it works on at once, and what to assume without it.
    slots: ClassVar[tuple[str, int]]
    docker_options: ClassVar[tuple[str, ...]] = ()

    def words(self, flag: str, value: bool | list[str]) -> list[str]:
        if isinstance(value, bool):
            return [f"--{flag}" if value else f"--no-{flag}"]
        return [f"--{flag}", *value]

    def problems(self, args: dict[str, Any], source: Source) -> list[str]:
        return []

    def source(self, text: str) -> Source:
        return model_source(text)

    def environment(self, port: int) -> dict[str, str]:
        """Variables that sparkfleet sets itself."""
        return {}

    def companions(self, args: dict[str, Any], env: dict[str, str], source: Source) -> dict[str, Source]:
        """Further files that the arguments name, by flag."""
        return {}

    def companion_value(self, given: Any, source: Source, files: list[str]) -> Any:
        """What the engine is told in such a flag."""
        return given

    def ranks(self, args: dict[str, Any]) -> int:
        """How many GPUs it insists on."""
        return 1

    def slot_count(self, args: dict[str, Any], env: dict[str, str]) -> int:
        flag, otherwise = self.slots
        return int(args[flag]) if args.get(flag, 0) >= 1 else otherwise

    @abstractmethod
    def choose_files(self, names: list[str], source: Source) -> list[str]:
        """The files of a repository that this engine loads."""

    @abstractmethod
    def mount(self, source: Source, commit: str) -> Doc:
        """Which `subfolder` of the stored weights appears at which `mount` in the container."""

    @abstractmethod
    def model_argument(self, source: Source, files: list[str]) -> str:
        """`files` is empty while the lock file has no pin."""

    @abstractmethod
    def memory(self, args: dict[str, Any], weight_bytes: int, on_gpu: bool) -> Doc:
        """What must be free at the start: a `share` of each of so many `cards` (0 for all), or `bytes` over them."""

    @abstractmethod
    def rehearsal(self, argv: list[str]) -> list[str]:
        """A command that fails in the image if the engine would refuse these arguments."""
