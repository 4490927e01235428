"""Avarok's Atlas."""

from typing import ClassVar

from ...module_utils.contract.words import FreeForm
from .base import NAMED_BY_ENTRY, OWNED_BY_SPARKFLEET, Source, hub_source, positive_count
from .checkpoints import SHARE, CheckpointEngine


class Atlas(CheckpointEngine):
    name = "atlas"
    key_variable = "SPARKFLEET_API_KEY"
    default_share = 0.9
    has_estimate = True
    context_flag = "max-seq-len"
    default_context = 32768
    default_cache_type = "fp8"
    traits: ClassVar = {"key_file": "/etc/sparkfleet/api-key"}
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

    def companions(self, args: FreeForm, env: dict[str, str], source: Source) -> dict[str, Source]:
        draft = hub_source(args.get("draft-model"), "draft")
        return {"draft-model": draft} if draft else {}

    def slot_count(self, args: FreeForm, env: dict[str, str]) -> int:
        # It admits max-num-seqs requests, but decodes only a batch of them at once.
        return min(positive_count(args.get("max-batch-size"), 8), positive_count(args.get("max-num-seqs"), 128))

    def rehearsal(self, argv: list[str]) -> list[str]:
        return [*argv, "--help"]
