"""Ollama, which serves a model of its own library, or a GGUF. It takes no flags, and no key."""

import re
from typing import ClassVar

from ...module_utils.contract.fetching import OLLAMA_STORE
from ...module_utils.contract.words import FreeForm
from .base import Engine, Problem, Source, model_source, positive_count
from .llamacpp import LlamaCpp


class Ollama(Engine):
    name = "ollama"
    key_variable = "SPARKFLEET_API_KEY"
    traits: ClassVar = {"health": "/api/version"}
    reserved: ClassVar = {}
    has_estimate = True
    _gguf = LlamaCpp()

    def problems(self, args: FreeForm, source: Source) -> list[Problem]:
        if args:
            text = "args must be empty, as Ollama takes no flags. Use env, such as OLLAMA_CONTEXT_LENGTH."
            return [Problem("args", text)]
        return self._gguf.problems(args, source)

    def source(self, text: str) -> Source:
        found = model_source(re.sub(r"^(https://)?(ollama\.com|registry\.ollama\.ai)/", "", text))
        if found.path or re.search(r"gguf|^(https://)?(hf|huggingface)\.co/", text, re.IGNORECASE):
            return found
        repository = found.repository if "/" in found.repository else f"library/{found.repository}"
        return Source(repository=repository, selector=found.selector or "latest", in_library=True)

    def environment(self, port: int) -> dict[str, str]:
        return {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": OLLAMA_STORE}

    def slot_count(self, args: FreeForm, env: dict[str, str]) -> int:
        return positive_count(env.get("OLLAMA_NUM_PARALLEL"), 1)

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        return names if source.in_library else self._gguf.choose_files(names, source)

    def model_argument(self, source: Source, files: list[str]) -> str:
        return ""

    def rehearsal(self, argv: list[str]) -> list[str]:
        return [*argv, "--help"]
