"""Any other OpenAI-compatible server. The entry gives its image and its command."""

from fnmatch import fnmatch
from typing import ClassVar

from ...module_utils.contract.words import FreeForm
from ..findings import BadInput
from .base import OWNED_BY_SPARKFLEET, Engine, Problem, Source

_NO_WEIGHTS = ("*.md", "*.png", "*.jpg", ".git*", "LICENSE*")
_EVERY_ADDRESS = ("0.0.0.0", "::", "[::]")


class Container(Engine):
    name = "container"
    key_variable = "API_KEY"
    docker_options = ("--shm-size", "16g")
    reserved: ClassVar = {flag: OWNED_BY_SPARKFLEET[flag] for flag in ("api-key", "hf-token")}

    def entry_problems(self, values: FreeForm) -> list[Problem]:
        command = values.get("command")
        if not command:
            return [Problem("command", 'it needs a command, such as [serve, --model, "{model}", --port, "{port}"].')]
        if any(word.rpartition("=")[2].removesuffix(":{port}") in _EVERY_ADDRESS for word in command):
            text = "command listens on every address, and the container shares the host's network. Use 127.0.0.1."
            return [Problem("command", text)]
        return []

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        """Take the files that ORG/NAME:PATTERN selects, or else all."""
        useful = sorted(name for name in names if not any(fnmatch(name, pattern) for pattern in _NO_WEIGHTS))
        patterns = (source.selector, f"*{source.selector}*") if source.selector else ("*",)
        for pattern in patterns:
            if chosen := [name for name in useful if fnmatch(name, pattern)]:
                return chosen
        raise BadInput(f"model selects no file of {source.repository}. It has: {', '.join(useful[:20]) or 'none'}.")

    def model_argument(self, source: Source, files: list[str]) -> str:
        """Name the model's folder, or its first file if that is all, or if the entry selects files."""
        folder = super().model_argument(source, files)
        return f"{folder}/{files[0]}" if files and (source.selector or len(files) == 1) else folder

    def slot_count(self, args: FreeForm, env: dict[str, str]) -> int:
        return 4

    def rehearsal(self, argv: list[str]) -> list[str]:
        return []
