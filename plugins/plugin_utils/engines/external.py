"""A server on the host's loopback that someone else runs. It is verified and routed, and never restarted."""

from typing import ClassVar

from ...module_utils.contract.words import FreeForm
from .base import Engine, Problem, Source


class External(Engine):
    name = "external"
    key_variable = "API_KEY"
    is_managed = False
    traits: ClassVar = {"health": "/v1/models"}
    reserved: ClassVar = {}

    def problems(self, args: FreeForm, source: Source) -> list[Problem]:
        if args:
            return [Problem("args", "args must be empty, as sparkfleet does not start an external server.")]
        return []

    def source(self, text: str) -> Source:
        return Source()

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        return []

    def slot_count(self, args: FreeForm, env: dict[str, str]) -> int:
        return 4

    def rehearsal(self, argv: list[str]) -> list[str]:
        return []
