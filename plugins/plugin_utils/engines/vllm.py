"""vLLM."""

import math
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any, ClassVar

from ...module_utils.contract.link import MASTER_PORT
from ...module_utils.contract.words import FreeForm
from .. import kit
from .base import LORA, NAMED_BY_ENTRY, OWNED_BY_SPARKFLEET, Mount, Source, hub_source, positive_count
from .checkpoints import SHARE as SHARE
from .checkpoints import WEIGHT_FILES as WEIGHT_FILES
from .checkpoints import CheckpointEngine

# Its own limit on a start, in seconds, which a cold start on a Spark exceeds.
_OWN_START_LIMIT = 600
# Mistral's repositories have the weights in its own format, and again in that of Transformers.
_MISTRAL_WEIGHTS = "consolidated*.safetensors*"
_TRANSFORMERS_WEIGHTS = "model*.safetensors*"
_TRANSFORMERS_LOADERS = ("hf", "safetensors", "fastsafetensors", "instanttensor")


def _unloaded_weights(names: list[str], args: FreeForm) -> str:
    """Return the pattern of the format that vLLM will not read, or nothing if that is not certain."""
    loader = str(args.get("load-format", "auto")).lower()
    if loader in ("auto", "mistral"):
        return _TRANSFORMERS_WEIGHTS
    # It picks Mistral's tokenizer only while it sees Mistral's weights, and some repositories have no other.
    finds_tokenizer = "tokenizer.json" in names or args.get("tokenizer-mode", "auto") != "auto"
    if loader in _TRANSFORMERS_LOADERS and "config.json" in names and finds_tokenizer:
        return _MISTRAL_WEIGHTS
    return ""


class Vllm(CheckpointEngine):
    name = "vllm"
    key_variable = "VLLM_API_KEY"
    command_has_names = True
    spans_hosts = True
    has_estimate = True
    default_share = 0.92
    template_flag = "chat-template"
    short_flags: ClassVar = {
        "tp": "tensor-parallel-size",
        "pp": "pipeline-parallel-size",
        "dp": "data-parallel-size",
        "ep": "enable-expert-parallel",
        "q": "quantization",
        "sc": "speculative-config",
        "cc": "compilation-config",
        "ac": "attention-config",
        "dcp": "decode-context-parallel-size",
        "n": "nnodes",
        "r": "node-rank",
    }
    reserved: ClassVar = OWNED_BY_SPARKFLEET | {
        "served-model-name": NAMED_BY_ENTRY,
        "revision": "Set revision in the entry, beside args.",
        "uds": OWNED_BY_SPARKFLEET["host"],
    }
    numeric_flags = rf"{SHARE}|max-num-seqs|(tensor|pipeline|data)-parallel-size"

    def host_env(self, start_seconds: float) -> dict[str, str]:
        return {"VLLM_ENGINE_READY_TIMEOUT_S": str(max(math.ceil(start_seconds), _OWN_START_LIMIT))}

    def companions(self, args: FreeForm, env: dict[str, str], source: Source) -> dict[str, Source]:
        if env.get("HF_HUB_OFFLINE") != "1":
            return {}  # vLLM fetches them itself
        speculation = args.get("speculative-config")
        speculation = speculation if isinstance(speculation, dict) else {}
        named = {
            "speculative-config": (hub_source(speculation.get("model"), "draft"), speculation.get("revision")),
            "tokenizer": (hub_source(args.get("tokenizer"), "tokenizer"), args.get("tokenizer-revision")),
        }
        found: dict[str, Source] = {}
        for flag, (other, revision) in named.items():
            if other and other.repository not in [each.repository for each in (source, *found.values())]:
                found[flag] = replace(other, revision=str(revision or "main"))
        return found

    def companion_value(self, given: Any, source: Source, files: list[str]) -> Any:
        return given  # it finds the name in the hub cache

    def in_one_format(self, names: list[str], args: FreeForm) -> list[str]:
        formats = (_MISTRAL_WEIGHTS, _TRANSFORMERS_WEIGHTS)
        if not all(any(fnmatch(name, pattern) for name in names) for pattern in formats):
            return names
        unloaded = _unloaded_weights(names, args)
        return [name for name in names if not fnmatch(name, unloaded)]

    def lora_flags(self, adapters: dict[str, Source]) -> FreeForm:
        modules = [f"{name}={each.path or f'/{LORA}/{each.repository}'}" for name, each in adapters.items()]
        return {"enable-lora": True, "lora-modules": modules}

    def tensor_ranks(self, args: FreeForm) -> int:
        return int(args.get("tensor-parallel-size", 1))

    def mount(self, source: Source, commit: str) -> Mount:
        if source.role == LORA:
            return Mount(f"snapshots/{commit}", f"/{LORA}/{source.repository}")
        # As a hub cache, so that the command names the model as every guide does.
        return Mount("", f"/hub/models--{source.repository.replace('/', '--')}")

    def model_argument(self, source: Source, files: list[str]) -> str:
        return source.path or source.repository

    def ranks(self, args: FreeForm) -> int:
        return int(math.prod(args.get(f"{kind}-parallel-size", 1) for kind in ("tensor", "pipeline", "data")))

    def slot_count(self, args: FreeForm, env: dict[str, str]) -> int:
        return positive_count(args.get("max-num-seqs"), 128)

    def node_settings(self, args: FreeForm, addresses: list[str], rank: int) -> tuple[FreeForm, dict[str, str]]:
        flags: FreeForm = {
            "nnodes": len(addresses),
            "node-rank": rank,
            "master-addr": addresses[0],
            "master-port": MASTER_PORT,
        }
        if self.ranks(args) == 1:
            flags["tensor-parallel-size"] = len(addresses)
        flags["headless"] = True if rank else None
        if args.get("distributed-executor-backend") == "ray":
            flags["distributed-executor-backend"] = "mp"
        return flags, {"VLLM_HOST_IP": addresses[rank]}

    def rehearsal(self, argv: list[str]) -> list[str]:
        return ["python3", "-c", kit.render("serve/vllm_parse.py.j2"), *argv[2:]]
