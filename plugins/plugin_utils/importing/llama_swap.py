"""Reads the configuration of llama-swap, a proxy that starts one server after another on demand."""

import re
from typing import Any

from ..findings import BadInput
from . import holes
from .bash.machine import Command
from .documents import mapping_of, split_words, text_of, texts_of
from .finder import Finder
from .launch import Launch
from .limits import Budget

_MACRO = re.compile(r"\$\{([\w.-]+)\}")
# llama-swap picks a port, and so does sparkfleet for an entry with this one.
_ANY_PORT = "8000"
_READ = {"cmd", "env", "aliases", "macros", "useModelName"}
# They describe a model, or say how llama-swap starts, reaches and stops it.
_REPLACED = {"name", "description", "metadata", "unlisted", "proxy", "checkEndpoint", "cmdStop", "ttl"}


def _filled(text: str, macros: dict[str, str], budget: Budget) -> str:
    def value(match: re.Match[str]) -> str:
        budget.step()
        if match[1] not in macros:
            return holes.unset(match[1].removeprefix("env."))
        with budget.nested():
            return _filled(budget.made(macros[match[1]]), macros, budget)

    return _MACRO.sub(value, text)


def _macros(given: Any) -> dict[str, str]:
    return {name: text_of(value, f"the macro {name}") for name, value in mapping_of(given, "macros").items()}


def _start(name: str, model: dict[str, Any], shared: dict[str, str], finder: Finder) -> None:
    macros = shared | _macros(model.get("macros")) | {"PORT": _ANY_PORT, "MODEL_ID": name, "env.HOME": holes.HOME}
    finder.budget.step(len(macros) // 20)
    lines = _filled(finder.budget.made(text_of(model.get("cmd"), "cmd")), macros, finder.budget).splitlines()
    text = "\n".join(line.strip() for line in lines if not line.lstrip().startswith("#"))
    variables = [_filled(each, macros, finder.budget).partition("=") for each in texts_of(model.get("env"), "env")]
    before, words = len(finder.launches), split_words(text, "cmd", escapes='$`"\\')
    finder.budget.step(len(words))
    finder.command(Command(words, {key: value for key, _, value in variables}), Launch())
    if len(finder.launches) == before:
        raise BadInput("its cmd starts no engine that sparkfleet runs.")
    for launch in finder.launches[before:]:
        launch.names = [name, *texts_of(model.get("aliases"), "aliases")]
    if lost := [key for key in model if key not in _READ | _REPLACED]:
        finder.notes.append(f"the model {name} has {', '.join(lost)}, which is not carried over.")


def read(document: dict[str, Any], finder: Finder) -> None:
    macros = _macros(document.get("macros"))
    for name, model in mapping_of(document.get("models"), "models").items():
        try:
            _start(name, mapping_of(model, f"the model {name}"), macros, finder)
        except BadInput as error:
            finder.leave_out(f"the model {name}", error)
    if len(finder.launches) > 1:
        finder.notes.append(
            "llama-swap starts these models in turn, and sparkfleet runs all of a host's at once. "
            "Keep those that fit together."
        )
