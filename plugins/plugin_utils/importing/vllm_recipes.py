"""Reads a recipe of vllm-project/recipes for one kind of hardware, in the order in which its site builds a command."""

import math
from dataclasses import dataclass
from typing import Any

from ..findings import BadInput, nearest
from .documents import text_of
from .finder import Finder
from .interpolation import filled
from .launch import Launch

# A recipe or a part of one, whose keys are another project's to change.
Part = dict[str, Any]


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


def _for_generation(part: Part, profile: Profile) -> Part:
    overrides = part.get("hardware_overrides") or {}
    return overrides.get(profile.generation) or overrides.get("nvidia") or {}


def _for_gpu(part: Part, profile: Profile) -> Part:
    return (part.get("hardware_overrides") or {}).get(profile.id) or {}


def _listed(recipe: Part, profile: Profile) -> list[str]:
    """Lists the recipe's names for this GPU, such as rtx_5090 and rtx_5090_2x, the fewest cards first."""
    marks = recipe["meta"].get("hardware") or {}
    return sorted(name for name, mark in marks.items() if name.startswith(profile.id) and mark != "unsupported")


def _variant(recipe: Part, profile: Profile, wanted: str | None) -> str:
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


def _mode(feature: Part, variant_name: str, wanted: str | None) -> Part:
    modes = feature["modes"]
    usable = [mode for mode, each in modes.items() if variant_name in (each.get("variants") or [variant_name])]
    return next((modes[mode] for mode in (wanted, feature.get("default_mode"), *usable) if mode in usable), {})


def _features(recipe: Part, name: str, variant: Part, profile: Profile) -> list[Part]:
    opt_in = [
        *(recipe.get("opt_in_features") or []),
        *(recipe.get("hardware_opt_in_features") or {}).get(profile.id, []),
    ]
    found = []
    for key, feature in (recipe.get("features") or {}).items():
        if key in opt_in or "single_node_tp" not in (feature.get("strategies") or ["single_node_tp"]):
            continue
        if feature.get("modes"):
            feature = _mode(feature, name, (variant.get("default_modes") or {}).get(key))
        special = _for_gpu(feature, profile) or _for_generation(feature, profile)
        found.append({"extra_args": special.get("args", feature.get("args")), "extra_env": feature.get("env")})
    return found


def _image(*candidates: Any) -> str:
    for each in candidates:
        each = each.get("nvidia", each) if isinstance(each, dict) else each
        if name := each.get("cu130") if isinstance(each, dict) else each:
            return str(name)
    return ""


def _ranks(recipe: Part, variant: Part, profile: Profile, is_spark: bool) -> int:
    if is_spark:
        needed = math.ceil((variant.get("vram_minimum_gb") or 1) / SPARK_GB)
        return 1 << (needed - 1).bit_length() if _listed(recipe, profile) else 1
    return int(profile.id.rpartition("_")[2][:-1]) if profile.id.endswith("x") else 1


def _parts(recipe: Part, name: str, profile: Profile, ranks: int, is_spark: bool) -> list[Part]:
    """Lists the parts that add arguments and variables, of which later ones win."""
    model, variant = recipe["model"], (recipe.get("variants") or {}).get(name) or {}
    strategy_name = "multi_node_tp" if is_spark and ranks > 1 else "single_node_tp"
    strategy = (recipe.get("strategy_overrides") or {}).get(strategy_name) or {}
    by_generation = [_for_generation(strategy, profile)]
    if not by_generation[0]:
        by_generation = [_for_generation(each, profile) for each in (recipe, variant)]
    return [
        {"extra_args": model.get("base_args"), "extra_env": model.get("base_env")},
        variant,
        {"extra_args": ["--tensor-parallel-size", ranks] if ranks > 1 else []},
        strategy,
        # Their site puts a generation's settings after one GPU's, which gives a Spark kernels for data-centre cards.
        *by_generation,
        _for_gpu(variant, profile),
        _for_gpu(strategy, profile),
        *_features(recipe, name, variant, profile),
    ]


def _hardware(recipe: Part, wanted: str | None) -> str:
    hardware = wanted or next((name for name, each in PROFILES.items() if _listed(recipe, each)), "dgx-spark")
    if hardware not in PROFILES:
        raise BadInput(f"--hardware must be one of {', '.join(PROFILES)} for this kind of recipe.")
    return hardware


def _installs_packages(recipe: Part) -> bool:
    dependencies = recipe.get("dependencies") or []
    return any(not each.get("optional") and each.get("brand", "NVIDIA") == "NVIDIA" for each in dependencies)


def _launch(recipe: Part, variant: Part, profile: Profile, parts: list[Part]) -> Launch:
    model = recipe["model"]
    words = [str(word) for part in parts for key in ("extra_args", "vllm_args") for word in part.get(key) or []]
    env = {str(key): filled(str(value)) for part in parts for key, value in (part.get("extra_env") or {}).items()}
    image = _image(*(each.get("docker_image") for each in (_for_gpu(variant, profile), variant, model)))
    model_id = text_of(variant.get("model_id") or model["model_id"], "model_id")
    return Launch("vllm", [model_id, *words], image, env, in_container=True)


def read(recipe: Part, finder: Finder, hardware: str | None, wanted: str | None) -> None:
    if "omni" in (recipe["meta"].get("tasks") or []):
        raise BadInput("it is for vLLM-Omni, whose images, sound and video sparkfleet cannot verify.")
    hardware = _hardware(recipe, hardware)
    profile, is_spark = PROFILES[hardware], hardware == "dgx-spark"
    if listed := _listed(recipe, profile):
        profile = Profile(listed[0], profile.generation, profile.gb)
    name = _variant(recipe, profile, wanted)
    variant = (recipe.get("variants") or {}).get(name) or {}
    ranks = _ranks(recipe, variant, profile, is_spark)
    launch = _launch(recipe, variant, profile, _parts(recipe, name, profile, ranks, is_spark))
    launch.nodes = ranks if is_spark else 1
    need = (variant.get("vram_minimum_gb") or 0) / ranks
    if is_spark and "--gpu-memory-utilization" not in launch.words:
        share = min(max(math.ceil((need + 16) / profile.gb * 20) / 20, 0.5), 0.8)
        launch.words += ["--gpu-memory-utilization", f"{share:g}"]
        finder.notes.append(
            f"the recipe gives a Spark no memory share, so it is {share:g}. Its guide may have more settings."
        )
    finder.add(launch)
    finder.notes.append(f"this is the variant {name} for {hardware}; --variant and --hardware choose another.")
    if not listed:
        finder.notes.append(
            f"the recipe does not list this hardware. It asks for {need:g} GB, and one GPU has {profile.gb}."
        )
    if _installs_packages(recipe):
        finder.notes.append(
            "INCOMPLETE: its dependencies would install packages. Build an image with them, and set image."
        )
