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
_READ = {"cmd", "env", "aliases", "macros", "useModelName", "ttl"}
# They describe a model, or say how llama-swap starts, reaches and stops it.
_REPLACED = {"name", "description", "metadata", "unlisted", "proxy", "checkEndpoint", "cmdStop"}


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


def _idle_minutes(model: dict[str, Any], usual: Any) -> float:
    """Convert `ttl`, which is in seconds. -1 stands for the file's own default."""
    given = text_of(model.get("ttl"), "ttl")
    seconds = text_of(usual, "globalTTL") if given in ("", "-1") else given
    if not re.fullmatch(r"[0-9]{0,6}", seconds):
        raise BadInput("its ttl must be a number of seconds, with at most six digits.")
    whole, rest = divmod(int(seconds or 0), 60)
    return round(int(seconds) / 60, 2) if rest else whole


def _start(name: str, model: dict[str, Any], shared: dict[str, str], usual_ttl: Any, finder: Finder) -> None:
    idle_minutes = _idle_minutes(model, usual_ttl)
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
        launch.on_demand, launch.idle_minutes = True, idle_minutes
    if lost := [key for key in model if key not in _READ | _REPLACED]:
        finder.notes.append(f"the model {name} has {', '.join(lost)}, which is not carried over.")


def read(document: dict[str, Any], finder: Finder) -> None:
    macros = _macros(document.get("macros"))
    for name, model in mapping_of(document.get("models"), "models").items():
        try:
            _start(name, mapping_of(model, f"the model {name}"), macros, document.get("globalTTL"), finder)
        except BadInput as error:
            finder.leave_out(f"the model {name}", error)
    if finder.launches:
        finder.notes.append(
            "a request through a gateway starts these models. On one host, set sparkfleet_open_to_lan: true."
        )
    if rules := [key for key in ("groups", "matrix", "hooks") if document.get(key)]:
        finder.notes.append(
            f"its {' and '.join(rules)} are not carried over: models run together if they fit. "
            "Remove on_demand from one that is always to run."
        )
