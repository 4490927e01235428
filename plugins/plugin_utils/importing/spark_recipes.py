"""Reads the recipes of sparkrun and of eugr/spark-vllm-docker, which look alike and fill in their commands apart."""

import json
import math
import os
import posixpath
import re
import shlex
from pathlib import Path
from typing import Any

from ..findings import BadInput
from ..reading import MAX_BYTES
from .documents import mapping_of, text_of, texts_of
from .finder import Finder
from .interpolation import filled
from .launch import Launch

_PLACEHOLDER = re.compile(r"\{((?:config\.)?[A-Za-z_]\w*)\}")
_LOCAL_IMAGES = {"vllm-node": "eugr/spark-vllm:latest", "vllm-node-b12x": "eugr/spark-vllm-b12x:latest"}
_RUNS_CODE = ("pre_exec", "post_exec", "post_commands")
_NOT_READ = ("include", "overrides", "containers", "executor_config", "distribution_config")
_DROPS_CACHES = "drop-caches"
# How far above a recipe its mods are looked for.
_MOST_LEVELS = 4
_PROGRAMS = {"vllm": "vllm serve", "llama-cpp": "llama-server -hf", "atlas": "spark serve", "sglang": "sglang serve"}
_RENAMED = {f"{kind}_parallel": f"{kind}_parallel_size" for kind in ("tensor", "pipeline", "data")}


def _text(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=str) if isinstance(value, dict | list) else str(value)


class _Filler:
    """Fills in a command's placeholders.

    eugr's launcher makes one pass of Python's format. sparkrun goes on into the values, and halves braces only
    after a {{.
    """

    def __init__(self, values: dict[str, Any]) -> None:
        self.values, self.missing, self.budget = values, set[str](), MAX_BYTES

    def fill(self, template: str, passes: int) -> str:
        def one(match: re.Match[str]) -> str:
            if not match[1]:
                return match[0][0]
            if (name := match[1].removeprefix("config.")) not in self.values:
                self.missing.add(name)
                return f"${{{name}}}"
            self.budget -= len(value := _text(self.values[name])) + 10
            if self.budget < 0:
                raise BadInput("its placeholders grow beyond the limit of 1 MiB.")
            return self.fill(value, passes - 1) if passes > 1 else value

        halves = r"\{\{|\}\}|" if "{{" in template else ""
        return re.sub(rf"{halves}(?<!\$){_PLACEHOLDER.pattern}", one, template)


def _generated(program: str, model: str, defaults: dict[str, Any]) -> str:
    words = [model]
    for key, value in defaults.items():
        flag = _RENAMED.get(key, key).replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            words += [f"--{flag}", _text(value)]
    return f"{program} {shlex.join(words)}"


def _image(name: str, notes: list[str]) -> str:
    if name.startswith("vllm-node") and name not in _LOCAL_IMAGES:
        notes.append(f"INCOMPLETE: {name} is an image that you build yourself. Set image, and image_from.")
    return _LOCAL_IMAGES.get(name, _LOCAL_IMAGES["vllm-node"]) if name.startswith("vllm-node") else name


def _ranks(words: list[str]) -> int:
    """Counts the hosts that a command needs: a Spark has one GPU, so each rank is a host."""
    flags = re.findall(
        r"(?:^| )(?:--?([tpd])p(?:-size)?|--([tpd])[a-z]+-parallel-size)[ =](\d\d?)(?= |$)", " ".join(words)
    )
    return math.prod({short or long: int(size) for short, long, size in flags}.values())


def _environment(given: dict[str, Any], filler: _Filler, is_eugr: bool) -> dict[str, str]:
    found = {}
    for name, value in ((name, _text(value)) for name, value in given.items()):
        # eugr's launcher hands them to a shell, and sparkrun's does not.
        if is_eugr:
            found[name] = filled(value)
        else:
            found[name] = filler.fill(value, 1) if "{config." in value else value
    return found


def _what_is_missing(recipe: dict[str, Any], filler: _Filler) -> list[str]:
    notes = []
    for key in [key for key in _RUNS_CODE if recipe.get(key)]:
        notes.append(f"INCOMPLETE: its {key} is not carried over. What changes the image can go into one of patches.")
    # Every engine runs as its image's own user, which is root in these.
    unread = [key for key in _NOT_READ if recipe.get(key) and recipe[key] != {"user": "root"}]
    notes += [f"INCOMPLETE: its {key} is not carried over." for key in unread]
    notes += [f"INCOMPLETE: its defaults lack {name}, which its command uses." for name in sorted(filler.missing)]
    return notes


def _patches(mods: list[str], finder: Finder) -> list[str]:
    """Gives the mods as folders of the fleet repository. Only the user, who must trust them, puts them there."""
    names, start = (
        [posixpath.basename(each.rstrip("/")).removesuffix(".zip") for each in mods],
        finder.neighbours.folder,
    )
    if _DROPS_CACHES in names:
        names.remove(_DROPS_CACHES)
        finder.notes.append(f"the mod {_DROPS_CACHES} is left out: sparkfleet frees the page cache before a start.")
    places = [start.absolute(), *start.absolute().parents][:_MOST_LEVELS] if start else []
    for name in names:
        folders = [place / inner / name for place in (*places, Path.cwd()) for inner in ("mods", "")]
        if found := next((each for each in folders if os.path.isfile(each / "run.sh")), None):
            finder.notes.append(
                f"the mod {name} runs as root in the image. Read it, then copy {found} to mods/ in your fleet folder."
            )
        else:
            finder.notes.append(
                f"INCOMPLETE: the mod {name} is not beside the recipe. Get it from the recipe's repository or from "
                "eugr/spark-vllm-docker, read it, and put it in mods/ in your fleet folder."
            )
    return [f"mods/{name}" for name in names]


def _do_as_the_launcher(launch: Launch, model: str) -> None:
    """Spreads the ranks over hosts, and has llama.cpp's model downloaded."""
    if launch.engine in ("vllm", "sglang"):
        launch.nodes = _ranks(launch.words)
    if launch.engine == "llamacpp" and not model.startswith("/") and model in launch.words:
        launch.words = ["-hf" if word in ("-m", "--model") else word for word in launch.words]


def read(recipe: dict[str, Any], finder: Finder) -> None:
    runtime = re.sub(r"-(ray|distributed)$|^eugr-", "", text_of(recipe.get("runtime"), "runtime") or "vllm")
    if runtime not in _PROGRAMS:
        raise BadInput(f"it is for {runtime}, which sparkfleet does not know. Use engine: container.")
    if not isinstance(recipe.get("model"), str | None):
        raise BadInput("its model is no text, so it is no recipe, Compose file or llama-swap file.")
    defaults, model = mapping_of(recipe.get("defaults"), "defaults"), recipe.get("model") or ""
    values = {"model": model, "resolved_model_path": model, "model_revision": recipe.get("model_revision", "main")}
    filler, is_eugr = _Filler(values | defaults), str(recipe.get("recipe_version")) == "1"
    if recipe.get("command"):
        command = filler.fill(text_of(recipe["command"], "command"), 1 if is_eugr else 5)
    elif model:
        command = _generated(_PROGRAMS[runtime], model, defaults)
    else:
        raise BadInput("it has no model or command. If it includes another recipe, import that one.")
    around = Launch(
        image=_image(text_of(recipe.get("container"), "container"), finder.notes),
        env=_environment(mapping_of(recipe.get("env"), "env"), filler, is_eugr),
        patches=_patches(texts_of(recipe.get("mods"), "mods"), finder),
        in_container=True,
        revision=text_of(recipe.get("model_revision"), "model_revision"),
    )
    before = len(finder.launches)
    finder.script(command, around)
    for launch in finder.launches[before:]:
        _do_as_the_launcher(launch, model)
    finder.notes += _what_is_missing(recipe, filler)
