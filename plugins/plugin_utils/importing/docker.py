"""Reads the command lines of `docker run` and `docker exec`."""

import re
from collections import deque
from dataclasses import dataclass, field

from ..findings import BadInput
from . import holes
from .bash.machine import Command, resolved
from .launch import Launch

_SWITCHES = {"rm", "detach", "interactive", "tty", "init", "privileged", "read-only", "no-healthcheck", "publish-all"}
_SWITCHES |= {"quiet", "oom-kill-disable", "sig-proxy", "replace", "disable-content-trust", "use-api-socket"}
_SHORT = {"e": "env", "v": "volume", "p": "publish", "w": "workdir", "u": "user", "m": "memory", "h": "hostname"}
_SHORT |= {"l": "label"}
# sparkfleet has its own way to do what these do.
_REPLACED = {"rm", "detach", "interactive", "tty", "init", "restart", "runtime", "ipc", "shm-size", "network", "net"}
_REPLACED |= {"pull", "platform", "no-healthcheck", "log-driver", "log-opt", "label", "replace"}
_GLOBAL_OPTIONS = {"-H", "--host", "-c", "--context", "--config", "-l", "--log-level"}


def verb_and_rest(words: list[str]) -> tuple[str, list[str]]:
    """Finds the verb of a `docker` command, such as run."""
    at = 1
    while at < len(words) and (words[at].startswith("-") or words[at] in ("container", "image", "buildx")):
        at += 1 + (words[at] in _GLOBAL_OPTIONS)
    return "".join(words[at : at + 1]), words[at + 1 :]


@dataclass
class Invocation:
    options: list[tuple[str, str]] = field(default_factory=list)
    # The image, or for `docker exec` the container.
    target: str = ""
    command: list[str] = field(default_factory=list)
    # The holes that stand where options could.
    unknown: list[str] = field(default_factory=list)

    def last(self, name: str) -> str | None:
        return dict(self.options).get(name)


def _is_unknown_option(word: str, rest: deque[str]) -> bool:
    """Tells a variable that holds options from one that holds the image."""
    if not holes.is_hole(word, holes.Kind.ABSENT, holes.Kind.UNKNOWN) or re.search("(?i)image|img|container", word):
        return False
    return bool(rest)


def parse(words: list[str]) -> Invocation:
    found, rest = Invocation(), deque(words)
    while rest:
        word = rest.popleft()
        if _is_unknown_option(word, rest):
            found.unknown += holes.names(word)
            continue
        if not word.startswith("-"):
            found.target, found.command = word, list(rest)
            return found
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
        else:
            letters = word[1:].lstrip("ditPq")
            name, has_value, value = _SHORT.get(letters[:1], letters[:1]), letters[1:], letters[1:].removeprefix("=")
        if name and rest and not has_value and name not in _SWITCHES:
            value = rest.popleft()
        if name:
            found.options.append((name, value))
    raise BadInput("its docker command ends before the image. Paste all of its lines.")


def _mount(value: str) -> str:
    """Writes `--mount` as `--volume`."""
    fields = dict(part.partition("=")[::2] for part in value.split(","))
    source = fields.get("source") or fields.get("src")
    target = fields.get("target") or fields.get("dst") or fields.get("destination")
    return f"{source}:{target}" if source and target else ""


def apply(invocation: Invocation, launch: Launch, caller: Command) -> list[str]:
    """Puts the options into the launch, and lists those that it has no place for."""
    lost = []
    for name, value in invocation.options:
        if name == "env":
            launch.add_variable(value, caller.env)
        elif name in ("volume", "mount"):
            volume = value if name == "volume" else _mount(value)
            source, colon, rest = re.sub(r"^~(?=/)", holes.HOME, volume).partition(":")
            launch.add_volume((resolved(caller.folder, source) if source.startswith(".") else source) + colon + rest)
        elif name == "publish":
            launch.add_port(value)
        elif name == "workdir":
            launch.folder = value
        elif name == "gpus" or (name == "device" and value.startswith("nvidia.com/gpu=")):
            chosen = re.search(r"(?:device|gpu)=([^=]*?)(?:,\w+=|$)", value.replace('"', "").replace("'", ""))
            launch.gpus = ",".join(filter(None, [launch.gpus, chosen[1] if chosen else ""]))
        elif name not in {*_REPLACED, "name", "entrypoint", "env-file"} and not name.startswith("health-"):
            lost.append(f"--{name}")
    return list(dict.fromkeys(lost))
