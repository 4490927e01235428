"""Finds the servers among a Compose file's services."""

from typing import Any

from ..findings import BadInput
from . import holes
from .compose_files import File, Loader, Service
from .finder import Finder
from .interpolation import read_env_file
from .launch import Launch

_READ = {"image", "command", "entrypoint", "environment", "env_file", "ports", "volumes", "deploy", "gpus", "extends"}
_READ |= {"working_dir", "build"}
# sparkfleet has its own way to do what these do.
_REPLACED = {"container_name", "restart", "runtime", "ipc", "shm_size", "network_mode", "networks", "healthcheck"}
_REPLACED |= {"logging", "init", "tty", "stdin_open", "profiles", "pull_policy", "expose", "labels", "platform"}


def _environment(service: Service, loader: Loader) -> dict[str, str]:
    finder = loader.finder
    found: dict[str, str] = {}
    for file in service.env_files:
        text = finder.neighbours.text(file.path)
        if text is None and file.is_required:
            finder.notes.append(f"the env_file {holes.shown(file.path)} is not at hand. Add its variables to env.")
        elif text and file.is_raw:
            lines = [line.partition("=") for line in text.splitlines() if not line.startswith("#")]
            found |= {name: value for name, has_value, value in lines if has_value}
        elif text:
            found |= read_env_file(text, found | loader.variables, finder.budget)
    for name, value in service.environment.items():
        found[name] = loader.variables.get(name, holes.absent(name)) if value is None else value
    return found


def _launch(service: Service, loader: Loader) -> Launch:
    launch = Launch(
        image=service.image or "",
        env=_environment(service, loader),
        gpus=",".join(service.gpus or []),
        in_container=True,
        folder=service.working_dir or holes.PWD,
        is_built="build" in service.keys,
    )
    for port in service.ports:
        launch.add_port(port)
    for volume in service.volumes:
        launch.add_volume(volume)
    return launch


def _start(name: str, service: Service, loader: Loader) -> None:
    finder, launch = loader.finder, _launch(service, loader)
    before, left, refusals = len(finder.launches), len(finder.left_in_container), len(finder.refusals)
    try:
        finder.container(launch, service.entrypoint, service.command or [])
    finally:
        # What a service without a server runs is of no interest.
        while len(finder.launches) == before and len(finder.left_in_container) > left:
            finder.left_in_container.popitem()
    if len(finder.launches) > before:
        finder.notes += _lost_keys(name, service)
    elif launch.engine == "ollama":
        raise BadInput("it starts Ollama with no model. Import `ollama run NAME` instead.")
    elif len(finder.refusals) == refusals:
        finder.notes.append(f"the service {name} is left out: it names no engine with a model.")


def _lost_keys(name: str, service: Service) -> list[str]:
    lost = [key for key in service.keys if key not in _READ | _REPLACED and not key.startswith("x-")]
    return [f"the service {name} has {', '.join(lost)}, which is not carried over."] if lost else []


def read(document: dict[str, Any], finder: Finder) -> None:
    loader = Loader(finder)
    for file in loader.with_included(File(document)):
        for name in file.services:
            try:
                _start(name, loader.service(file, name), loader)
            except BadInput as error:
                finder.leave_out(f"the service {name}", error)
