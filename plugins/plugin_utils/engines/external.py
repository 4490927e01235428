from typing import Any, ClassVar

from ...module_utils.contract.legacy import Doc
from .base import Engine, Source


class External(Engine):
    """A server on the host's loopback that someone else runs. It is verified and routed, and never restarted."""

    key_variable = "API_KEY"
    is_managed = False
    traits: ClassVar = {"health": "/v1/models"}
    slots = ("", 4)

    def problems(self, args: dict[str, Any], source: Source) -> list[str]:
        return ["args must be empty, as sparkfleet does not start an external server."] if args else []

    def source(self, text: str) -> Source:
        return Source()

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        return []

    def mount(self, source: Source, commit: str) -> Doc:
        return {}

    def model_argument(self, source: Source, files: list[str]) -> str:
        return ""

    def memory(self, args: dict[str, Any], weight_bytes: int, on_gpu: bool) -> Doc:
        return {"share": 0, "bytes": 0, "cards": 0}

    def rehearsal(self, argv: list[str]) -> list[str]:
        return []
