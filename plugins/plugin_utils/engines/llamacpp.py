import re
from dataclasses import replace
from typing import Any, ClassVar

from ...module_utils.contract.legacy import Doc
from ..findings import BadInput
from .base import NAMED_BY_ENTRY, OWNED_BY_SPARKFLEET, Engine, Source, hub_source

_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_ON_OR_OFF = {"flash-attn", "fit", "reasoning", "log-colors"}
REPEATED = {"override-kv", "override-tensor", "lora", "logit-bias", "dry-sequence-breaker", "reverse-prompt"}
OFFLOADING = {"n-gpu-layers", "cpu-moe", "n-cpu-moe", "override-tensor"}
_DOWNLOADS = "sparkfleet downloads the weights; set model in the entry, as ORG/NAME:QUANT."


def _folder(source: Source) -> str:
    return f"/{source.role or 'models'}/{source.repository}"


class LlamaCpp(Engine):
    key_variable = "LLAMA_API_KEY"
    template_flag = "chat-template-file"
    template_arguments_flag = "chat-template-kwargs"
    short_flags: ClassVar = {
        "a": "alias",
        "b": "batch-size",
        "c": "ctx-size",
        "cb": "cont-batching",
        "cmoe": "cpu-moe",
        "cram": "cache-ram",
        "ctk": "cache-type-k",
        "ctv": "cache-type-v",
        "dev": "device",
        "fa": "flash-attn",
        "gpu-layers": "n-gpu-layers",
        "hf": "hf-repo",
        "hfd": "hf-repo-draft",
        "hff": "hf-file",
        "hfr": "hf-repo",
        "hft": "hf-token",
        "ctkd": "cache-type-k-draft",
        "ctvd": "cache-type-v-draft",
        "ctxcp": "ctx-checkpoints",
        "dio": "direct-io",
        "fitc": "fit-ctx",
        "fitt": "fit-target",
        "kvo": "kv-offload",
        "lv": "log-verbosity",
        "nkvo": "no-kv-offload",
        "nocb": "no-cont-batching",
        "rea": "reasoning",
        "sps": "slot-prompt-similarity",
        "to": "timeout",
        "kvu": "kv-unified",
        "m": "model",
        "md": "model-draft",
        "mg": "main-gpu",
        "mm": "mmproj",
        "n": "n-predict",
        "ncmoe": "n-cpu-moe",
        "ngl": "n-gpu-layers",
        "ngld": "n-gpu-layers-draft",
        "np": "parallel",
        "ot": "override-tensor",
        "s": "seed",
        "sm": "split-mode",
        "t": "threads",
        "tb": "threads-batch",
        "ts": "tensor-split",
        "ub": "ubatch-size",
        "v": "verbose",
    }
    reserved: ClassVar = OWNED_BY_SPARKFLEET | {
        "alias": NAMED_BY_ENTRY,
        "api-key-file": OWNED_BY_SPARKFLEET["api-key"],
        "hf-repo": _DOWNLOADS,
        "hf-file": _DOWNLOADS,
        "model-url": _DOWNLOADS,
    }
    json_flags = r"chat-template-kwargs|(web)?ui-config"
    numeric_flags = r"ctx-size|parallel|threads"
    slots = ("parallel", 4)

    def words(self, flag: str, value: bool | list[str]) -> list[str]:
        if isinstance(value, bool) and flag in _ON_OR_OFF:
            return [f"--{flag}", "on" if value else "off"]  # YAML reads a bare on as true
        if isinstance(value, list) and flag in REPEATED:
            return [word for item in value for word in (f"--{flag}", item)]
        return super().words(flag, value)

    def problems(self, args: dict[str, Any], source: Source) -> list[str]:
        if source.path and not source.path.lower().endswith(".gguf"):
            return ["model must be the path of a .gguf file for llama.cpp (the first part, if it is split)."]
        if source.path and args.get("mmproj") is True:
            return ["args.mmproj must be the projector's absolute path, as the model is a path on the host."]
        return []

    def companions(self, args: dict[str, Any], env: dict[str, str], source: Source) -> dict[str, Source]:
        drafts = {flag: hub_source(args.get(flag), "draft") for flag in ("model-draft", "spec-draft-model")}
        found = {flag: each for flag, each in drafts.items() if each}
        projector = args.get("mmproj")
        if source.repository and projector and not str(projector).startswith("/"):
            found["mmproj"] = replace(source, selector="" if projector is True else str(projector), role="projector")
        return found

    def companion_value(self, given: Any, source: Source, files: list[str]) -> Any:
        return self.model_argument(source, files)

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        models: dict[str, list[str]] = {}
        for name in sorted(names):
            if name.lower().endswith(".gguf") and ("mmproj" in name.lower()) == (source.role == "projector"):
                models.setdefault(_PART.sub("", name), []).append(name)
        usual = "F16" if source.role == "projector" else "Q4_K_M"
        wanted = _PART.sub("", source.selector) or (usual if len(models) > 1 else "")
        ending = re.compile(rf"(^|[-_./]){re.escape(wanted.removesuffix('.gguf'))}\.gguf$", re.IGNORECASE)
        found = [name for name in models if not wanted or ending.search(name)]
        # Q4_K_M is also the end of UD-Q4_K_M.
        found = [name for name in found if f"UD-{wanted}".lower() not in name.lower()] or found
        if len(found) != 1 and source.role == "projector":
            raise BadInput(
                f"args.mmproj must name one projector of {source.repository}. "
                f"It has: {', '.join(found or models) or 'none'}."
            )
        if len(found) != 1:
            raise BadInput(
                f"model must select one GGUF file of {source.repository}, as {source.repository}:FILE. "
                f"It has: {', '.join(found or models) or 'none'}."
            )
        return models[found[0]]

    def mount(self, source: Source, commit: str) -> Doc:
        return {"subfolder": f"snapshots/{commit}", "mount": _folder(source)}

    def model_argument(self, source: Source, files: list[str]) -> str:
        unpinned = source.selector if source.selector.endswith(".gguf") else f"*{source.selector}.gguf"
        return source.path or f"{_folder(source)}/{files[0] if files else unpinned}"

    def memory(self, args: dict[str, Any], weight_bytes: int, on_gpu: bool) -> Doc:
        return {"share": 0, "bytes": 0 if OFFLOADING & set(args) else weight_bytes, "cards": 0}

    def rehearsal(self, argv: list[str]) -> list[str]:
        return [*argv, "--help"]
