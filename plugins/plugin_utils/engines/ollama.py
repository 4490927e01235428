import re
from typing import Any, ClassVar

from ...module_utils.contract.fetching import OLLAMA_STORE
from ...module_utils.contract.legacy import Doc
from .base import Engine, Source, model_source
from .llamacpp import LlamaCpp


class Ollama(Engine):
    """It serves a model of its own library, or a GGUF. It takes no flags, and no key."""

    key_variable = "SPARKFLEET_API_KEY"
    traits: ClassVar = {"health": "/api/version"}
    slots = ("", 1)
    _gguf = LlamaCpp()

    def problems(self, args: dict[str, Any], source: Source) -> list[str]:
        if args:
            return ["args must be empty, as Ollama takes no flags. Use env, such as OLLAMA_CONTEXT_LENGTH."]
        return self._gguf.problems(args, source)

    def source(self, text: str) -> Source:
        found = model_source(re.sub(r"^(https://)?(ollama\.com|registry\.ollama\.ai)/", "", text))
        if found.path or re.search(r"gguf|^(https://)?(hf|huggingface)\.co/", text, re.IGNORECASE):
            return found
        repository = found.repository if "/" in found.repository else f"library/{found.repository}"
        return Source(repository=repository, selector=found.selector or "latest", in_library=True)

    def environment(self, port: int) -> dict[str, str]:
        return {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": OLLAMA_STORE}

    def slot_count(self, args: dict[str, Any], env: dict[str, str]) -> int:
        given = env.get("OLLAMA_NUM_PARALLEL", "")
        return max(int(given), 1) if re.fullmatch(r"[0-9]{1,4}", given) else 1

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        return names if source.in_library else self._gguf.choose_files(names, source)

    def mount(self, source: Source, commit: str) -> Doc:
        return self._gguf.mount(source, commit)

    def model_argument(self, source: Source, files: list[str]) -> str:
        return ""

    def memory(self, args: dict[str, Any], weight_bytes: int, on_gpu: bool) -> Doc:
        return self._gguf.memory(args, weight_bytes, on_gpu)

    def rehearsal(self, argv: list[str]) -> list[str]:
        return [*argv, "--help"]
