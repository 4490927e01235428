"""llama.cpp's server, which loads GGUF files."""

import itertools
import re
from dataclasses import replace
from typing import ClassVar

from ...module_utils.contract.fetching import GpuProbe
from ...module_utils.contract.release import Release
from ...module_utils.contract.words import FreeForm
from ..findings import BadInput
from .base import (
    NAMED_BY_ENTRY,
    OWNED_BY_SPARKFLEET,
    Engine,
    Mount,
    Need,
    Problem,
    Source,
    hub_source,
    positive_count,
)

_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_ON_OR_OFF = {"flash-attn", "fit", "reasoning", "log-colors"}
REPEATED = {"override-kv", "override-tensor", "lora", "logit-bias", "dry-sequence-breaker", "reverse-prompt"}
OFFLOADING = {"n-gpu-layers", "cpu-moe", "n-cpu-moe", "override-tensor"}
_DOWNLOADS = "sparkfleet downloads the weights; set model in the entry, as ORG/NAME:QUANT."
# What guides give n-gpu-layers to mean all of them, as no common model has so many.
_ALL_LAYERS = 99
# A line of --list-devices. A build for the CPU lists a device too: BLAS.
_GPU_DEVICE = r"(?m)^ *(CUDA|Vulkan)\d+: "


def _folder(source: Source) -> str:
    return f"/{source.role or 'models'}/{source.repository}"


def keeps_weights_off_gpu(args: FreeForm) -> bool:
    """Say whether the arguments ask for some of the weights to stay in system memory."""
    layers = args.get("n-gpu-layers", "auto")
    is_whole = str(layers) in ("all", "auto", "-1", "-2") or positive_count(layers, 0) >= _ALL_LAYERS
    moves_tensors = any(args.get(flag) for flag in OFFLOADING - {"n-gpu-layers"})
    return not is_whole or moves_tensors or args.get("device") == "none"


def _setting(release: Release, flag: str, variable: str) -> str:
    """Return a flag's value in a rendered command, or else that of the variable which stands for the flag."""
    following = dict(itertools.pairwise(release["argv"]))
    return following.get(f"--{flag}", release["env"].get(variable, ""))


def _ggufs(names: list[str], projectors: bool) -> dict[str, list[str]]:
    """Group a repository's GGUF files by the model, or the projector, of which they are parts."""
    parts: dict[str, list[str]] = {}
    for name in sorted(names):
        if name.lower().endswith(".gguf") and ("mmproj" in name.lower()) == projectors:
            parts.setdefault(_PART.sub("", name), []).append(name)
    return parts


def _matching(names: list[str], wanted: str) -> list[str]:
    """Return the files that a quantization or a file's name selects."""
    if not wanted:
        return names
    ending = re.compile(rf"(^|[-_./]){re.escape(wanted.removesuffix('.gguf'))}\.gguf$", re.IGNORECASE)
    found = [name for name in names if ending.search(name)]
    # Q4_K_M is also the end of UD-Q4_K_M.
    return [name for name in found if f"UD-{wanted}".lower() not in name.lower()] or found


class LlamaCpp(Engine):
    name = "llamacpp"
    command_has_names = True
    has_estimate = True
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

    def words(self, flag: str, value: bool | list[str]) -> list[str]:
        if isinstance(value, bool) and flag in _ON_OR_OFF:
            return [f"--{flag}", "on" if value else "off"]  # YAML reads a bare on as true
        if isinstance(value, list) and flag in REPEATED:
            return [word for item in value for word in (f"--{flag}", item)]
        return super().words(flag, value)

    def problems(self, args: FreeForm, source: Source) -> list[Problem]:
        if source.path and not source.path.lower().endswith(".gguf"):
            text = "model must be the path of a .gguf file for llama.cpp (the first part, if it is split)."
            return [Problem("model", text)]
        if source.path and args.get("mmproj") is True:
            text = "args.mmproj must be the projector's absolute path, as the model is a path on the host."
            return [Problem("args.mmproj", text)]
        return []

    def companions(self, args: FreeForm, env: dict[str, str], source: Source) -> dict[str, Source]:
        drafts = {flag: hub_source(args.get(flag), "draft") for flag in ("model-draft", "spec-draft-model")}
        found = {flag: each for flag, each in drafts.items() if each}
        projector = args.get("mmproj")
        if source.repository and projector and not str(projector).startswith("/"):
            found["mmproj"] = replace(source, selector="" if projector is True else str(projector), role="projector")
        return found

    def choose_files(self, names: list[str], source: Source) -> list[str]:
        is_projector = source.role == "projector"
        parts = _ggufs(names, is_projector)
        wanted = _PART.sub("", source.selector)
        if not wanted and len(parts) > 1:
            wanted = "F16" if is_projector else "Q4_K_M"
        found = _matching(list(parts), wanted)
        if len(found) == 1:
            return parts[found[0]]
        offer = f"It has: {', '.join(found or parts) or 'none'}."
        if is_projector:
            raise BadInput(f"args.mmproj must name one projector of {source.repository}. {offer}")
        raise BadInput(f"model must select one GGUF file of {source.repository}, as {source.repository}:FILE. {offer}")

    def mount(self, source: Source, commit: str) -> Mount:
        return Mount(f"snapshots/{commit}", _folder(source))

    def model_argument(self, source: Source, files: list[str]) -> str:
        unpinned = source.selector if source.selector.endswith(".gguf") else f"*{source.selector}.gguf"
        return source.path or f"{_folder(source)}/{files[0] if files else unpinned}"

    def memory(self, args: FreeForm, weight_bytes: int, on_gpu: bool) -> Need:
        return Need(bytes=0 if keeps_weights_off_gpu(args) else weight_bytes)

    def slot_count(self, args: FreeForm, env: dict[str, str]) -> int:
        return positive_count(args.get("parallel"), 4)

    def rehearsal(self, argv: list[str]) -> list[str]:
        return [*argv, "--help"]

    def gpu_probe(self, release: Release) -> GpuProbe | None:
        no_device = _setting(release, "device", "LLAMA_ARG_DEVICE") == "none"
        no_layers = _setting(release, "n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS") == "0"
        if no_device or no_layers:
            return None
        return GpuProbe(argv=[release["argv"][0], "--list-devices"], expect=_GPU_DEVICE)
