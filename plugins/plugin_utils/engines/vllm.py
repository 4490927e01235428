import math
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any, ClassVar

from ...module_utils.contract.legacy import Doc
from .. import kit
from ..findings import BadInput
from .base import NAMED_BY_ENTRY, OWNED_BY_SPARKFLEET, Engine, Source, hub_source

SHARE = "gpu-memory-utilization"
DEFAULT_SHARE = 0.92
WEIGHT_FILES = (".safetensors", ".bin", ".pt", ".pth")
_OTHER_FORMATS = ("*.gguf", "*.onnx", "*.h5", "*.msgpack", "*.ot", "*.tflite", "*.md", "*.png", "*.jpg", ".git*")
_OTHER_FOLDERS = ("original/*", "onnx/*", "openvino/*", "metal/*", "coreml/*", "runs/*")
_PICKLED = ("pytorch_model*.bin", "training_args.bin", "*.pth")


class Vllm(Engine):
    key_variable = "VLLM_API_KEY"
    default_share = DEFAULT_SHARE
    template_flag = "chat-template"
    template_arguments_flag = "default-chat-template-kwargs"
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
    json_flags = r"(?!(generation|hf)-config$).+-(config|kwargs)|hf-overrides|limit-mm-per-prompt|default-mm-loras"
    numeric_flags = rf"{SHARE}|max-num-seqs|(tensor|pipeline|data)-parallel-size"
    slots = ("max-num-seqs", 128)
    docker_options = ("--shm-size", "16g")

    def words(self, flag: str, value: bool | list[str]) -> list[str]:
        # Its parser would take such a value for a flag, and rewrite the underscores in it.
        if isinstance(value, list) and len(value) == 1 and value[0].startswith("-") and not value[0][1:].isdigit():
            return [f"--{flag}={value[0]}"]
        return super().words(flag, value)

    def problems(self, args: dict[str, Any], source: Source) -> list[str]:
        found = []
        if not 0 < args.get(SHARE, DEFAULT_SHARE) <= 1:
            found.append(f"args.{SHARE} is {args[SHARE]}. It is a share of memory: give a number between 0 and 1.")
        if source.selector:
            found.append("model names a GGUF file or quantization. Set engine: llamacpp for those.")
        return found

    def companions(self, args: dict[str, Any], env: dict[str, str], source: Source) -> dict[str, Source]:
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

    def ranks(self, args: dict[str, Any]) -> int:
        return int(math.prod(args.get(f"{kind}-parallel-size", 1) for kind in ("tensor", "pipeline", "data")))

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        pickled = _PICKLED if any(fnmatch(name, "*.safetensors") for name in names) else ()
        unwanted = (*_OTHER_FORMATS, *_OTHER_FOLDERS, *pickled)
        chosen = [name for name in names if not any(fnmatch(name, pattern) for pattern in unwanted)]
        if source.role == "tokenizer":
            return [name for name in chosen if not name.endswith(WEIGHT_FILES)]
        if not any(name.endswith(WEIGHT_FILES) for name in chosen):
            raise BadInput(f"{source.repository} has no weights that vLLM loads. For GGUF, set engine: llamacpp.")
        return chosen

    def mount(self, source: Source, commit: str) -> Doc:
        # As a hub cache, so that the command names the model as every guide does.
        return {"subfolder": "", "mount": f"/hub/models--{source.repository.replace('/', '--')}"}

    def model_argument(self, source: Source, files: list[str]) -> str:
        return source.path or source.repository

    def memory(self, args: dict[str, Any], weight_bytes: int, on_gpu: bool) -> Doc:
        share = args.get(SHARE, self.default_share) if on_gpu else 0
        return {"share": share, "bytes": weight_bytes, "cards": self.ranks(args)}

    def rehearsal(self, argv: list[str]) -> list[str]:
        return ["python3", "-c", kit.render("serve/vllm_parse.py.j2"), *argv[2:]]
