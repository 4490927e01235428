"""SGLang."""

import math
from dataclasses import replace
from typing import ClassVar

from ...module_utils.contract.link import MASTER_PORT
from ...module_utils.contract.words import FreeForm
from .. import kit
from .base import NAMED_BY_ENTRY, OWNED_BY_SPARKFLEET, Mount, Need, Problem, Source, hub_source, positive_count
from .checkpoints import CheckpointEngine

_DRAFT = "speculative-draft-model-path"
_KINDS = {"tp": "tensor", "pp": "pipeline", "dp": "data", "ep": "expert"}


class Sglang(CheckpointEngine):
    name = "sglang"
    key_variable = "SPARKFLEET_API_KEY"
    # It has no variable for its key, and an argument would show in ps.
    traits: ClassVar = {"key_file": "/etc/sparkfleet/key.yaml", "key_name": "api-key"}
    spans_hosts = True
    has_estimate = True
    share_flag = "mem-fraction-static"
    shares_free_memory = True
    # It works out its own from the GPU and the batch, and falls back to this.
    default_share = 0.88
    context_flag = "context-length"
    template_flag = "chat-template"
    short_flags: ClassVar = {
        **{short: f"{short}-size" for short in _KINDS},
        **{f"{long}-parallel-size": f"{short}-size" for short, long in _KINDS.items()},
        "speculative-draft-model": _DRAFT,
    }
    reserved: ClassVar = OWNED_BY_SPARKFLEET | {
        "model-path": OWNED_BY_SPARKFLEET["model"],
        "served-model-name": NAMED_BY_ENTRY,
        "revision": "Set revision in the entry, beside args.",
        "config": "Its key is in that file. Put the file's settings in args.",
        "admin-api-key": OWNED_BY_SPARKFLEET["api-key"],
    }
    json_flags = r".+-kwargs|json-model-override-args|model-loader-extra-config"
    numeric_flags = rf"{share_flag}|max-running-requests|(tp|pp|dp)-size"

    def entry_problems(self, values: FreeForm) -> list[Problem]:
        problems = super().entry_problems(values)
        if any(":" in name for name in (values["name"], *values.get("aliases", []))):
            problems.append(
                Problem("aliases", "SGLang takes what follows a colon in a name for an adapter. Rename it.")
            )
        return problems

    def companions(self, args: FreeForm, env: dict[str, str], source: Source) -> dict[str, Source]:
        draft = hub_source(args.get(_DRAFT), "draft")
        if not draft or draft.repository == source.repository:
            return {}
        return {_DRAFT: replace(draft, revision=str(args.get("speculative-draft-model-revision", "main")))}

    def mount(self, source: Source, commit: str) -> Mount:
        # As a hub cache: it chooses some settings by the model's name.
        return Mount("", f"/hub/models--{source.repository.replace('/', '--')}")

    def model_argument(self, source: Source, files: list[str]) -> str:
        return source.path or source.repository

    def memory(self, args: FreeForm, weight_bytes: int, on_gpu: bool) -> Need:
        # Its share is of whatever is free, so only the weights can be asked for.
        return Need(0, weight_bytes, self.ranks(args))

    def tensor_ranks(self, args: FreeForm) -> int:
        return int(args.get("tp-size", 1))

    def ranks(self, args: FreeForm) -> int:
        # With attention in data parallel, the replicas are among the tensor ranks.
        kinds = ("tp", "pp") if args.get("enable-dp-attention") else ("tp", "pp", "dp")
        return int(math.prod(args.get(f"{kind}-size", 1) for kind in kinds))

    def slot_count(self, args: FreeForm, env: dict[str, str]) -> int:
        return positive_count(args.get("max-running-requests"), 128)

    def node_settings(self, args: FreeForm, addresses: list[str], rank: int) -> tuple[FreeForm, dict[str, str]]:
        flags: FreeForm = {
            "nnodes": len(addresses),
            "node-rank": rank,
            "dist-init-addr": f"{addresses[0]}:{MASTER_PORT}",
        }
        if self.ranks(args) == 1:
            flags["tp-size"] = len(addresses)
        return flags, {"SGLANG_HOST_IP": addresses[rank]}

    def rehearsal(self, argv: list[str]) -> list[str]:
        return ["python3", "-c", kit.render("serve/sglang_parse.py.j2"), *argv[3:]]
