"""Reads a recipe of vllm-project/recipes for one kind of hardware, in the order in which its site builds a command."""

import math
from dataclasses import dataclass
from typing import Any

from ...module_utils.contract.legacy import Doc
from ..findings import BadInput, nearest
from . import shell
from .launch import Finder, Launch


@dataclass(frozen=True)
class Profile:
    id: str
    generation: str
    gb: int


PROFILES = {
    "dgx-spark": Profile("dgx_spark_gb10", "blackwell", 128),
    "rtx-5090": Profile("rtx_5090", "blackwell", 32),
    "rtx-pro-6000": Profile("rtx_pro_6000", "blackwell", 96),
    "rtx-4090": Profile("rtx_4090", "ada", 24),
}
# What a Spark can give a model at a share of 0.8.
SPARK_GB = 104


def _for_generation(part: Doc, profile: Profile) -> Doc:
    overrides = part.get("hardware_overrides") or {}
    return overrides.get(profile.generation) or overrides.get("nvidia") or {}


def _for_gpu(part: Doc, profile: Profile) -> Doc:
    return (part.get("hardware_overrides") or {}).get(profile.id) or {}


def _listed(recipe: Doc, profile: Profile) -> list[str]:
    """Such as rtx_5090 and rtx_5090_2x, the fewest cards first."""
    marks = recipe["meta"].get("hardware") or {}
    return sorted(name for name, mark in marks.items() if name.startswith(profile.id) and mark != "unsupported")


def _variant(recipe: Doc, profile: Profile, wanted: str | None) -> str:
    variants = recipe.get("variants") or {"default": {}}
    if wanted:
        if wanted not in variants:
            raise BadInput(f"it has no variant {wanted}. {nearest(wanted, variants)}")
        return wanted

    def rank(name: str) -> tuple[bool, bool, bool, float]:
        each = variants[name]
        need = each.get("vram_minimum_gb") or 0
        is_foreign = profile.id not in (each.get("supported_hardware") or [profile.id]) or "amd" in name
        is_tuned = "extra_args" in _for_gpu(each, profile)
        return (
            is_foreign,
            need > profile.gb and not is_tuned,
            not is_tuned,
            0 if is_tuned and name == "default" else need,
        )

    return str(min(variants, key=rank))


def _features(recipe: Doc, name: str, variant: Doc, profile: Profile) -> list[Doc]:
    opt_in = [
        *(recipe.get("opt_in_features") or []),
        *(recipe.get("hardware_opt_in_features") or {}).get(profile.id, []),
    ]
    found = []
    for key, feature in (recipe.get("features") or {}).items():
        if key in opt_in or "single_node_tp" not in (feature.get("strategies") or ["single_node_tp"]):
            continue
        if modes := feature.get("modes"):
            usable = [mode for mode, each in modes.items() if name in (each.get("variants") or [name])]
            preferred = [(variant.get("default_modes") or {}).get(key), feature.get("default_mode"), *usable]
            feature = next((modes[mode] for mode in preferred if mode in usable), {})
        special = _for_gpu(feature, profile) or _for_generation(feature, profile)
        found.append({"extra_args": special.get("args", feature.get("args")), "extra_env": feature.get("env")})
    return found


def _image(*candidates: Any) -> str:
    for each in candidates:
        each = each.get("nvidia", each) if isinstance(each, dict) else each
        if name := each.get("cu130") if isinstance(each, dict) else each:
            return str(name)
    return ""


def _ranks(recipe: Doc, variant: Doc, profile: Profile, is_spark: bool) -> int:
    if is_spark:
        needed = math.ceil((variant.get("vram_minimum_gb") or 1) / SPARK_GB)
        return 1 << (needed - 1).bit_length() if _listed(recipe, profile) else 1
    return int(profile.id.rpartition("_")[2][:-1]) if profile.id.endswith("x") else 1


def read(recipe: Doc, finder: Finder, hardware: str | None, wanted: str | None) -> None:
    if "omni" in (recipe["meta"].get("tasks") or []):
        raise BadInput("it is for vLLM-Omni, whose images, sound and video sparkfleet cannot verify.")
    hardware = hardware or next((name for name, each in PROFILES.items() if _listed(recipe, each)), "dgx-spark")
    if hardware not in PROFILES:
        raise BadInput(f"--hardware must be one of {', '.join(PROFILES)} for this kind of recipe.")
    profile, model = PROFILES[hardware], recipe["model"]
    if listed := _listed(recipe, profile):
        profile = Profile(listed[0], profile.generation, profile.gb)
    name = _variant(recipe, profile, wanted)
    variant = (recipe.get("variants") or {}).get(name) or {}
    ranks, is_spark = _ranks(recipe, variant, profile, hardware == "dgx-spark"), hardware == "dgx-spark"
    strategy = (recipe.get("strategy_overrides") or {}).get(
        "multi_node_tp" if is_spark and ranks > 1 else "single_node_tp"
    ) or {}
    by_generation = [_for_generation(strategy, profile)]
    by_generation = (
        by_generation if by_generation[0] else [_for_generation(each, profile) for each in (recipe, variant)]
    )
    exact = _for_gpu(variant, profile)
    parts = [{"extra_args": model.get("base_args"), "extra_env": model.get("base_env")}, variant]
    parts += [{"extra_args": ["--tensor-parallel-size", ranks] * (ranks > 1)}, strategy, *by_generation]
    # Their site puts a generation's settings after one GPU's, which gives a Spark kernels for data-centre cards.
    parts += [exact, _for_gpu(strategy, profile), *_features(recipe, name, variant, profile)]
    words = [str(word) for part in parts for key in ("extra_args", "vllm_args") for word in part.get(key) or []]
    env = {key: shell.expand(str(value), {}) for part in parts for key, value in (part.get("extra_env") or {}).items()}
    need = (variant.get("vram_minimum_gb") or 0) / ranks
    if is_spark and "--gpu-memory-utilization" not in words:
        share = min(max(math.ceil((need + 16) / profile.gb * 20) / 20, 0.5), 0.8)
        words += ["--gpu-memory-utilization", f"{share:g}"]
        finder.notes.append(
            f"the recipe gives a Spark no memory share, so it is {share:g}. Its guide may have more settings."
        )
    image = _image(exact.get("docker_image"), variant.get("docker_image"), model.get("docker_image"))
    words = [variant.get("model_id") or model["model_id"], *words]
    finder.launches.append(Launch("vllm", words, image, env, in_container=True, nodes=ranks if is_spark else 1))
    finder.notes.append(f"this is the variant {name} for {hardware}; --variant and --hardware choose another.")
    if not listed:
        finder.notes.append(
            f"the recipe does not list this hardware. It asks for {need:g} GB, and one GPU has {profile.gb}."
        )
    if [
        each
        for each in recipe.get("dependencies") or []
        if not each.get("optional") and each.get("brand", "NVIDIA") == "NVIDIA"
    ]:
        finder.notes.append(
            "INCOMPLETE: its dependencies would install packages. Build an image with them, and set image."
        )
