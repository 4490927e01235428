"""Loads the services of a Compose file as its specification says: interpolation, `include` and `extends`."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from typing import Any

from ..findings import BadInput
from . import holes
from .documents import (
    before_operator,
    list_of,
    mapping_of,
    parse_document,
    reparsed_as_go_does,
    split_words,
    text_of,
    texts_of,
)
from .finder import Finder
from .interpolation import Interpolator, read_env_file


@dataclass(frozen=True)
class EnvFile:
    path: str
    is_required: bool = True
    is_raw: bool = False


@dataclass
class Service:
    """Holds a service's keys. None stands for a key that it does not have."""

    image: str | None = None
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    working_dir: str | None = None
    gpus: list[str] | None = None
    # None stands for a value that comes from the outer environment.
    environment: dict[str, str | None] = field(default_factory=dict)
    env_files: list[EnvFile] = field(default_factory=list)
    ports: list[str] = field(default_factory=list)
    volumes: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)

    def over(self, base: "Service") -> "Service":
        """Merges this service into the one that it extends."""
        single = ("image", "entrypoint", "command", "working_dir", "gpus")
        return replace(
            base,
            **{key: getattr(self, key) for key in single if getattr(self, key) is not None},
            environment=base.environment | self.environment,
            env_files=base.env_files + self.env_files,
            ports=base.ports + self.ports,
            volumes=base.volumes + self.volumes,
            keys=list(dict.fromkeys(base.keys + self.keys)),
        )


@dataclass(frozen=True)
class File:
    document: dict[str, Any]
    # As it is seen from the imported file.
    folder: str = "."

    @property
    def services(self) -> dict[Any, Any]:
        services = self.document.get("services")
        return services if isinstance(services, dict) else mapping_of(services, "services")

    def path(self, name: str) -> str:
        if name.startswith(("/", "\0", "~")):
            return re.sub(r"^~(?=/|$)", holes.HOME, name)
        whole = posixpath.normpath(f"{self.folder}/{name}")
        return whole if whole.startswith(".") else f"./{whole}"


class Loader:
    def __init__(self, finder: Finder) -> None:
        self.finder, self.budget = finder, finder.budget
        self.variables = {"HOME": holes.HOME, "PWD": holes.PWD}
        self.variables |= read_env_file(finder.neighbours.text(".env") or "", self.variables, self.budget)
        self._interpolator = Interpolator(self.variables, self.budget)
        self._files: dict[str, File] = {}

    def with_included(self, file: File) -> list[File]:
        found = [file]
        for each in list_of(file.document.get("include"), "include"):
            paths = each.get("path") if isinstance(each, dict) else each
            if isinstance(paths, list) and len(paths) > 1:
                raise BadInput("an include merges several files. Import what `docker compose config` prints.")
            self.budget.step(1000)
            with self.budget.nested():
                name = self._text(paths[0] if paths and isinstance(paths, list) else paths, "include")
                found += self.with_included(self._other(file.path(name)))
        return found

    def _other(self, path: str) -> File:
        if path not in self._files:
            if (text := self.finder.neighbours.text(path)) is None:
                raise BadInput(f"it builds on {holes.shown(path)}, which is not at hand. Import it where both lie.")
            parse_document(text, path)
            self._files[path] = File(mapping_of(reparsed_as_go_does(text), path), posixpath.dirname(path))
        return self._files[path]

    def service(self, file: File, name: Any, chain: tuple[tuple[int, Any], ...] = ()) -> Service:
        if name not in file.services:
            raise BadInput(f"it extends the service {holes.shown(name)}, which is not there.")
        if (id(file), name) in chain:
            raise BadInput(f"the service {name} extends itself.")
        given = mapping_of(file.services[name], f"the service {name}")
        service, extends = self._own(file, given), given.get("extends")
        if not extends:
            return service
        extends = extends if isinstance(extends, dict) else {"service": extends}
        other = self._other(file.path(self._text(extends["file"], "file"))) if extends.get("file") else file
        with self.budget.nested():
            base = self.service(other, self._text(extends.get("service"), "extends"), (*chain, (id(file), name)))
        return service.over(base)

    def _text(self, value: Any, key: str) -> str:
        self.budget.step()
        return self._interpolator.fill(self.budget.made(text_of(value, key)))

    def _words(self, value: Any, key: str) -> list[str] | None:
        if value is None:
            return None
        if isinstance(value, list):
            return [self._text(word, key) for word in texts_of(value, key)]
        whole = self._text(value, key)
        if (text := before_operator(whole)) != whole:
            self.finder.notes.append(
                f"Compose ends a service's {key} at an unquoted {whole[len(text)]}, so what follows is left out."
            )
        words = split_words(text, key)
        self.budget.step(len(words))
        return words

    def _own(self, file: File, given: dict[str, Any]) -> Service:
        self.budget.step(len(given))
        env_files = given.get("env_file")
        env_files = [env_files] if isinstance(env_files, str) else list_of(env_files, "env_file")
        return Service(
            image=self._text(given.get("image"), "image") or None,
            entrypoint=self._words(given.get("entrypoint"), "entrypoint"),
            command=self._words(given.get("command"), "command"),
            working_dir=self._text(given.get("working_dir"), "working_dir") or None,
            gpus=self._gpus(given) or None,
            environment=self._environment(given.get("environment")),
            env_files=[self._env_file(file, each) for each in env_files],
            ports=[self._pair(each, "published", "ports") for each in list_of(given.get("ports"), "ports")],
            volumes=[self._volume(file, each) for each in list_of(given.get("volumes"), "volumes")],
            keys=list(given),
        )

    def _environment(self, given: Any) -> dict[str, str | None]:
        if isinstance(given, dict):
            self.budget.step(len(given))
            return {
                str(name): None if value is None else self._text(value, "environment") for name, value in given.items()
            }
        lines = [self._text(each, "environment").partition("=") for each in texts_of(given, "environment")]
        return {name: value if has_value else None for name, has_value, value in lines}

    def _env_file(self, file: File, given: Any) -> EnvFile:
        given = given if isinstance(given, dict) else {"path": given}
        path = file.path(self._text(given.get("path"), "env_file"))
        return EnvFile(path, given.get("required") is not False, given.get("format") == "raw")

    def _pair(self, given: Any, outer: str, key: str) -> str:
        """Writes a port or volume in the short syntax."""
        if not isinstance(given, dict):
            return self._text(given, key)
        sides = [self._text(given.get(side), key) for side in (outer, "target")]
        return ":".join(filter(None, sides))

    def _volume(self, file: File, given: Any) -> str:
        source, colon, rest = self._pair(given, "source", "volumes").partition(":")
        is_bind = source.startswith((".", "~")) or (isinstance(given, dict) and given.get("type") == "bind")
        return (file.path(source) if is_bind else source) + colon + rest

    def _gpus(self, given: dict[str, Any]) -> list[str]:
        reserved = given
        for key in ("deploy", "resources", "reservations"):
            reserved = mapping_of(reserved.get(key), key)
        devices = list_of(reserved.get("devices"), "devices")
        if isinstance(given.get("gpus"), list):
            devices = [*devices, *given["gpus"]]
        self.budget.step(len(devices))
        ids = [each for device in devices for each in texts_of(mapping_of(device, "devices").get("device_ids"), "ids")]
        return [self._text(each, "device_ids").removeprefix("nvidia.com/gpu=") for each in ids]
