"""Reads a Compose file's services."""

import shlex
from typing import Any

from ...module_utils.contract.legacy import Doc
from ..findings import BadInput
from . import shell
from .launch import Finder, Launch

_READ = {"image", "command", "entrypoint", "environment", "ports", "volumes", "deploy", "gpus"}
# sparkfleet has its own way to do what these do.
_REPLACED = {"container_name", "restart", "runtime", "ipc", "shm_size", "network_mode", "networks", "healthcheck"}
_REPLACED |= {"logging", "init", "tty", "stdin_open", "profiles", "pull_policy", "expose"}


def _text(value: Any) -> str:
    """As Compose fills it in when no variable is set."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return "$".join(shell.expand(part, {}) for part in text.replace(shell.UNKNOWN, "").split("$$"))


def _words(value: Any) -> list[str]:
    if isinstance(value, list):
        return [_text(word) for word in value]
    # Compose splits words as a shell does, but a new line ends nothing, and what is left of a $ is plain.
    text = _text(value).replace("\\\n", " ").replace(shell.UNKNOWN + "$", "\2").replace("$", "\3")
    try:
        return [word.replace("\2", shell.UNKNOWN + "$").replace("\3", "$") for word in shlex.split(text)]
    except ValueError:
        raise BadInput("a quote in a service's command is never closed.") from None


def _launch(service: Doc) -> Launch:
    launch = Launch(image=_text(service.get("image", "")), in_container=True)
    given = service.get("environment") or []
    if isinstance(given, dict):
        given = [name if value is None else f"{name}={_text(value)}" for name, value in given.items()]
    else:
        given = [_text(each) for each in given]
    for each in given:
        launch.add_variable(each, {})
    for each in service.get("ports") or []:
        launch.add_port(_text(f"{each.get('published')}:{each.get('target')}" if isinstance(each, dict) else each))
    for each in service.get("volumes") or []:
        is_long = isinstance(each, dict)
        launch.add_volume(_text(f"{each.get('source', 'tmpfs')}:{each.get('target')}" if is_long else each))
    reserved = ((service.get("deploy") or {}).get("resources") or {}).get("reservations") or {}
    launch.gpus = ",".join(
        _text(each) for device in reserved.get("devices") or [] for each in device.get("device_ids", [])
    )
    return launch


def read(document: Doc, finder: Finder) -> None:
    for name, service in document["services"].items():
        before, entrypoint = len(finder.launches), service.get("entrypoint")
        words, notes = _words(service.get("command") or []), len(finder.notes)
        try:
            finder.container(_launch(service), None if entrypoint is None else _words(entrypoint), words)
        except BadInput as error:
            finder.notes.append(f"the service {name} is left out: {error}")
            continue
        if len(finder.launches) == before:
            finder.notes[notes:] = [f"the service {name} is left out: it names no engine with a model."]
        elif lost := [str(key) for key in service if key not in _READ | _REPLACED]:
            finder.notes.append(f"the service {name} has {', '.join(lost)}, which is not carried over.")
