"""Works out where on the host a server's files lie, and which of them its container needs."""

import posixpath
import re
from typing import Any

from . import holes
from .bash.machine import resolved
from .launch import Launch

PLACEHOLDER = "CHANGE-ME"
_CACHES = re.compile(r"/\.(cache|triton|ollama|nv)(/|$)|huggingface|^/dev/shm")
_FILE = re.compile(r"\.\.?/[^\n]*|[\w.][\w./-]*\.(jinja2?|j2|gguf|json|ya?ml|gbnf|txt|py|tmpl|pem|crt|ini)")


def texts_in(value: Any) -> list[str]:
    """Lists the texts in a flag's value, however deep they lie."""
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in texts_in(item)]
    return [value] if isinstance(value, str) else []


def _folders(path: str) -> list[str]:
    """Lists a path and the folders above it, the nearest first."""
    parts = path[:4096].rstrip("/").split("/")
    return ["/".join(parts[:count]) for count in range(min(len(parts), 64), 0, -1)]


def _whole_paths(args: dict[str, Any]) -> list[str]:
    values = [each.get("model") if isinstance(each, dict) else each for each in args.values()]
    return sorted({each for each in values if isinstance(each, str) and re.fullmatch(r"(/[^/:\n]+){2,}", each)})


def _named_folders(args: dict[str, Any]) -> set[str]:
    """Lists the paths in the arguments with their folders. One may follow a name, as in `--lora-modules name=/path`."""
    paths = [text[text.find("/") :] for text in texts_in(args) if "/" in text]
    return {folder for path in paths for folder in _folders(path)}


class Paths:
    def __init__(self, launch: Launch, notes: list[str]) -> None:
        self.launch, self.notes = launch, notes
        self._model_volume = ""
        # Each path that only the host could resolve, with what stands for it.
        self._guessed: dict[str, str] = {}

    def on_host(self, path: str) -> str:
        """Gives a whole path, with a placeholder for what only the host knows."""
        if path.startswith("/") and not holes.has_hole(path):
            return path
        whole = re.sub(rf"^({holes.HOME}|~)", f"/home/{PLACEHOLDER}", path).removeprefix(f"{holes.PWD}/")
        whole = holes.cleaned(holes.PATTERN.sub(PLACEHOLDER, re.sub(r"^(\.\.?(/|$))+", "", whole)))
        if not whole.startswith(("/", PLACEHOLDER)):
            whole = f"{PLACEHOLDER}/{whole}"
        self._guessed[path] = whole = posixpath.join("/", whole).rstrip("/")
        return whole

    def _volume_of(self, path: str) -> str | None:
        return next((folder for folder in _folders(path) if folder in self.launch.volumes), None)

    def model(self, given: str) -> str:
        path = given if given.startswith("~") else resolved(self.launch.folder, given)
        if (target := self._volume_of(path)) is not None:
            self._model_volume = target
            return self.on_host(self.launch.volumes[target] + path.removeprefix(target))
        if self.launch.in_container:
            self.notes.append(
                f"no volume holds {holes.shown(given)}. Set model to its Hugging Face id, or its path on the host."
            )
        return self.on_host(path)

    def argument(self, flag: str, value: Any) -> Any:
        """Gives a flag's value with its paths as the server will see them."""
        if isinstance(value, list):
            return [self.argument(flag, each) for each in value]
        if not isinstance(value, str):
            return value
        if holes.has_hole(value):
            return self.on_host(value)
        if not _FILE.fullmatch(value):
            return value
        whole = resolved(self.launch.folder, value)
        if self.launch.in_container and self._volume_of(whole) is None:
            if self.launch.patches:
                return value  # a mod puts it there
            self.notes.append(f"--{flag} names {value}, which no volume holds. Unless the image has it, set mounts.")
            return value
        return self.on_host(whole)

    def mounts(self, args: dict[str, Any]) -> list[str]:
        if not self.launch.in_container:
            return _whole_paths(args)
        named, found = _named_folders(args), []
        for target, source in self.launch.volumes.items():
            if target not in named and (_CACHES.search(target) or target == self._model_volume):
                continue
            if re.fullmatch(r"\w[\w.-]*", source):
                self.notes.append(f"the Docker volume {source} is not carried over. If {target} is needed, set mounts.")
            else:
                found.append(f"{self.on_host(source)}:{holes.PATTERN.sub(PLACEHOLDER, target)}")
        return found

    def warn_of_placeholders(self) -> None:
        if guessed := [holes.shown(path.removeprefix(f"{holes.PWD}/")) for path in self._guessed]:
            others = f" and {len(guessed) - 3} more" if len(guessed) > 3 else ""
            self.notes.append(
                f"only the host could resolve {', '.join(guessed[:3])}{others}. "
                f"Correct each {PLACEHOLDER}, so that it gives the whole path there."
            )
