"""Reads the recipes of sparkrun and of eugr/spark-vllm-docker, which look alike and fill in their commands apart."""

import json
import math
import re
import shlex
from typing import Any

from ...module_utils.contract.legacy import Doc
from ..findings import BadInput
from ..reading import MAX_BYTES
from . import shell
from .launch import Finder, Launch

_PLACEHOLDER = re.compile(r"\{((?:config\.)?[A-Za-z_]\w*)\}")
_LOCAL_IMAGES = {"vllm-node": "eugr/spark-vllm:latest", "vllm-node-b12x": "eugr/spark-vllm-b12x:latest"}
_RUNS_CODE = ("mods", "pre_exec", "post_exec", "post_commands")
_NOT_READ = ("include", "overrides", "containers", "executor_config", "distribution_config")
_PROGRAMS = {"vllm": "vllm serve", "llama-cpp": "llama-server -hf", "atlas": "spark serve"}
_RENAMED = {f"{kind}_parallel": f"{kind}_parallel_size" for kind in ("tensor", "pipeline", "data")}


def _text(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=str) if isinstance(value, dict | list) else str(value)


class _Filler:
    """eugr's is one pass of Python's format. sparkrun's goes on into the values, and halves braces only after a {{."""

    def __init__(self, values: Doc) -> None:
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


def _generated(program: str, model: str, defaults: Doc) -> str:
    words = [model]
    for key, value in defaults.items():
        flag = _RENAMED.get(key, key).replace("_", "-")
        if value is not None:
            words += [f"--{'' if value else 'no-'}{flag}"] if isinstance(value, bool) else [f"--{flag}", _text(value)]
    return f"{program} {shlex.join(words)}"


def _image(name: str, notes: list[str]) -> str:
    if name.startswith("vllm-node") and name not in _LOCAL_IMAGES:
        notes.append(f"INCOMPLETE: {name} is an image that you build yourself. Push it to a registry, and set image.")
    return _LOCAL_IMAGES.get(name, _LOCAL_IMAGES["vllm-node"]) if name.startswith("vllm-node") else name


def _ranks(words: list[str]) -> int:
    """A Spark has one GPU, so each rank is a host."""
    flags = re.findall(r"(?:^| )(?:-([tpd])p|--([tpd])[a-z]+-parallel-size)[ =](\d\d?)(?= |$)", " ".join(words))
    return math.prod({short or long: int(size) for short, long, size in flags}.values())


def read(document: Doc, finder: Finder) -> None:
    runtime = re.sub(r"-(ray|distributed)$|^eugr-", "", str(document.get("runtime") or "vllm"))
    if runtime not in _PROGRAMS:
        raise BadInput(f"it is for {runtime}, which sparkfleet does not run. Use engine: external.")
    defaults, model = document.get("defaults") or {}, str(document.get("model") or "")
    values = {"model": model, "resolved_model_path": model, "model_revision": document.get("model_revision", "main")}
    filler, is_eugr = _Filler(values | defaults), str(document.get("recipe_version")) == "1"
    if not (model or document.get("command")):
        raise BadInput("it has no model or command. If it includes another recipe, import that one.")
    if document.get("command"):
        command = filler.fill(document["command"], 1 if is_eugr else 5)
    else:
        command = _generated(_PROGRAMS[runtime], model, defaults)
    env = {}
    for name, value in ((str(name), _text(value)) for name, value in (document.get("env") or {}).items()):
        # eugr's launcher hands them to a shell, and sparkrun's does not.
        env[name] = shell.expand(value, {}) if is_eugr else filler.fill(value, 1) if "{config." in value else value
    image = _image(str(document.get("container") or ""), finder.notes)
    finder.script(
        command, Launch(image=image, env=env, in_container=True, revision=str(document.get("model_revision") or ""))
    )
    for launch in finder.launches:
        launch.nodes = _ranks(launch.words) if launch.engine == "vllm" else 1
        if launch.engine == "llamacpp" and not model.startswith("/"):
            launch.words = [
                "-hf" if word in ("-m", "--model") and model in launch.words else word for word in launch.words
            ]
    for key in [key for key in _RUNS_CODE if document.get(key)]:
        which = f" ({', '.join(map(str, document[key]))})" if key == "mods" else ""
        finder.notes.append(
            f"INCOMPLETE: its {key}{which} would run code, which sparkfleet never does. If they patch the engine, "
            "build an image with them; if they bring a chat template, set chat_template in place of args.chat-template."
        )
    finder.notes += [f"INCOMPLETE: its {key} is not carried over." for key in _NOT_READ if document.get(key)]
    finder.notes += [
        f"INCOMPLETE: its defaults lack {name}, which its command uses." for name in sorted(filler.missing)
    ]
