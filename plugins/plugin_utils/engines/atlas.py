from typing import Any, ClassVar

from ...module_utils.contract.legacy import Doc
from .base import NAMED_BY_ENTRY, OWNED_BY_SPARKFLEET, Source, hub_source
from .vllm import SHARE, Vllm


class Atlas(Vllm):
    """It loads the same checkpoints as vLLM, and sizes its cache from a share in the same way."""

    key_variable = "SPARKFLEET_API_KEY"
    default_share = 0.9
    traits: ClassVar = {"key_file": "/etc/sparkfleet/api-key"}
    template_flag = ""
    short_flags: ClassVar = {}
    reserved: ClassVar = OWNED_BY_SPARKFLEET | {
        "bind": OWNED_BY_SPARKFLEET["host"],
        "model-from-path": OWNED_BY_SPARKFLEET["model"],
        **dict.fromkeys(("model-name", "served-model-name"), NAMED_BY_ENTRY),
        **dict.fromkeys(("require-auth", "auth-token", "auth-tokens-file"), OWNED_BY_SPARKFLEET["api-key"]),
    }
    numeric_flags = rf"{SHARE}|max-num-seqs"

    def words(self, flag: str, value: bool | list[str]) -> list[str]:
        # Its parser has no --no-x.
        return [f"--{flag}=false"] if value is False else super().words(flag, value)

    def companions(self, args: dict[str, Any], env: dict[str, str], source: Source) -> dict[str, Source]:
        return {"draft-model": draft} if (draft := hub_source(args.get("draft-model"), "draft")) else {}

    def companion_value(self, given: Any, source: Source, files: list[str]) -> Any:
        return self.model_argument(source, files)

    def ranks(self, args: dict[str, Any]) -> int:
        return 1

    def mount(self, source: Source, commit: str) -> Doc:
        return {"subfolder": f"snapshots/{commit}", "mount": f"/models/{source.repository}"}

    def model_argument(self, source: Source, files: list[str]) -> str:
        return source.path or f"/models/{source.repository}"

    def rehearsal(self, argv: list[str]) -> list[str]:
        return [*argv, "--help"]
