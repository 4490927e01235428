"""Finds the servers that commands would start."""

import re
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from ..findings import BadInput
from . import shell

_WRAPPERS = {"sudo", "env", "nohup", "exec", "time", "setsid", "uv", "uvx", "then", "do", "stdbuf"}
_WRAPPER_OPTIONS = {"-u", "-g", "--user", "--with", "--python", "--from"}
_HARMLESS = {"set", "echo", "cd", "curl", "sleep", "hf", "huggingface-cli", "printf", "mkdir", "fi", "done", "jq"}
_IMAGES = {"vllm": "vllm", r"llama[.-]?cpp": "llamacpp", "ollama": "ollama", "atlas": "atlas"}
_SWITCHES = {"rm", "detach", "interactive", "tty", "init", "privileged", "read-only", "no-healthcheck", "publish-all"}
_SWITCHES |= {"quiet", "oom-kill-disable", "sig-proxy", "replace"}
_SHORT = {"e": "env", "v": "volume", "p": "publish", "w": "workdir", "u": "user", "m": "memory", "h": "hostname"}
# sparkfleet has its own way to do what these do.
_REPLACED = {"name", "rm", "detach", "interactive", "tty", "init", "restart", "runtime", "ipc", "shm-size", "network"}
_REPLACED |= {"net", "pull", "platform", "no-healthcheck", "log-driver", "log-opt"}
_MAX_DEPTH = 4


@dataclass
class Launch:
    engine: str = ""
    # What follows `vllm serve` or its like.
    words: list[str] = field(default_factory=list)
    image: str = ""
    env: dict[str, str] = field(default_factory=dict)
    # Each path in the container, with the host's.
    volumes: dict[str, str] = field(default_factory=dict)
    # Each port in the container, with the host's.
    ports: dict[str, str] = field(default_factory=dict)
    gpus: str = ""
    in_container: bool = False
    nodes: int = 1
    revision: str = ""

    def add_volume(self, text: str) -> None:
        source, _, target = text.partition(":")
        self.volumes |= {target.partition(":")[0].rstrip("/"): source.rstrip("/")} if target else {}

    def add_port(self, text: str) -> None:
        parts = text.partition("/")[0].split(":")
        self.ports |= {parts[-1]: parts[-2]} if len(parts) > 1 else {}

    def add_variable(self, text: str, known: dict[str, str]) -> None:
        name, has_value, value = text.partition("=")
        self.env[name] = value if has_value else known.get(name, f"{shell.UNKNOWN}${name}")


def _unwrapped(words: list[str], env: dict[str, str]) -> list[str]:
    for at, word in enumerate(words):
        before = words[at - 1] if at else ""
        if match := shell.ASSIGNMENT.fullmatch(word):
            env[match[1]] = match[2]
        elif not (
            word in _WRAPPERS
            or (at and word.startswith("-"))
            or before in _WRAPPER_OPTIONS
            or (before, word) == ("uv", "run")
        ):
            return words[at:]
    return []


def _engine_words(words: list[str]) -> tuple[str, list[str]] | None:
    program = PurePosixPath(words[0]).name.removesuffix(".exe")
    if program.startswith("python") and words[1:2] == ["-m"] and len(words) > 2:
        program, words = words[2], words[2:]
    if program == "vllm.entrypoints.openai.api_server":
        return "vllm", words[1:]
    if program == "llama-server":
        return "llamacpp", words[1:]
    if program.startswith(("sglang", "trtllm")):
        raise BadInput(f"it starts {program.partition('.')[0]}, which sparkfleet does not run. Use engine: external.")
    verbs = {
        ("vllm", "serve"): "vllm",
        ("spark", "serve"): "atlas",
        ("ollama", "run"): "ollama",
        ("ollama", "pull"): "ollama",
    }
    engine = verbs.get((program, "".join(words[1:2])))
    return (engine, words[2:3] if engine == "ollama" else words[2:]) if engine else None


def _docker_option(launch: Launch, name: str, value: str, known: dict[str, str]) -> bool:
    """False if it is lost."""
    if name == "env":
        launch.add_variable(value, known)
    elif name == "volume":
        launch.add_volume(value)
    elif name == "mount":
        fields = dict(part.partition("=")[::2] for part in value.split(","))
        source, target = (
            fields.get("source") or fields.get("src"),
            fields.get("target") or fields.get("dst") or fields.get("destination"),
        )
        launch.add_volume(f"{source}:{target}" if source and target else "")
    elif name == "publish":
        launch.add_port(value)
    elif name == "gpus" or (name == "device" and value.startswith("nvidia.com/gpu=")):
        launch.gpus = ",".join(filter(None, [launch.gpus, value.strip("\"'").partition("=")[2]]))
    else:
        return name in _REPLACED
    return True


class Finder:
    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.notes: list[str] = []
        # A container that waits for `docker exec`, or for a model to be pulled.
        self.idle = Launch(in_container=True)

    def script(self, text: str, around: Launch, depth: int = 0) -> None:
        variables, exported = dict(around.env), dict(around.env)
        for words in shell.commands(text, variables, exported):
            self.command(words, replace(around, env=dict(exported)), depth, variables)

    def command(self, words: list[str], around: Launch, depth: int, variables: dict[str, str] | None = None) -> None:
        if depth > _MAX_DEPTH:
            raise BadInput(f"its commands nest deeper than {_MAX_DEPTH} levels.")
        if not (words := _unwrapped(words, around.env)):
            return
        program = PurePosixPath(words[0]).name
        verb = words[2:] if words[1:2] == ["container"] else words[1:]
        scripts = [words[at + 1] for at, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word)]
        if found := _engine_words(words):
            self.launches.append(replace(around, engine=found[0], words=found[1]))
        elif program in ("docker", "podman") and verb[:1] in (["run"], ["create"], ["exec"]):
            self.docker(verb, (variables or {}) | around.env, depth)
        elif program in ("bash", "sh") and scripts:
            self.script(shell.shown(scripts[0]), around, depth + 1)
        elif program == "ollama" and around.env:
            self.idle = around
        elif program not in (*_HARMLESS, "docker", "podman", "ollama") and re.fullmatch(
            r"[a-z][a-z0-9._-]{0,30}", program
        ):
            where = " in the container" if around.in_container else ""
            self.notes.append(f"the command {program}{where} is not carried over: sparkfleet runs the engine alone.")

    def docker(self, words: list[str], known: dict[str, str], depth: int) -> None:
        is_exec, lost = words[0] == "exec", []
        launch = replace(self.idle, env=dict(self.idle.env)) if is_exec else Launch(in_container=True)
        entrypoint, rest = None, words[1:]
        while rest and rest[0].startswith("-"):
            word = rest.pop(0)
            if word.startswith("--"):
                name, has_value, value = word[2:].partition("=")
            elif letters := word[1:].lstrip("ditPq"):
                name, has_value, value = _SHORT.get(letters[0], letters[0]), letters[1:], letters[1:].removeprefix("=")
            else:
                continue
            value = rest.pop(0) if rest and not has_value and name not in _SWITCHES else value
            if name == "entrypoint":
                entrypoint = value.split()
            elif not _docker_option(launch, name, value, known):
                lost.append(f"--{name}")
        if not rest:
            raise BadInput("its docker command ends before the image. Paste all of its lines.")
        if lost:
            self.notes.append(f"Docker's {', '.join(dict.fromkeys(lost))} is not carried over.")
        if is_exec:
            return self.command(rest[1:], launch, depth + 1)
        launch.image = rest[0]
        return self.container(launch, entrypoint, rest[1:], depth)

    def container(self, launch: Launch, entrypoint: list[str] | None, words: list[str], depth: int = 0) -> None:
        engine = next((name for pattern, name in _IMAGES.items() if re.search(pattern, launch.image)), "")
        first = PurePosixPath(words[0]).name if words else ""
        names_a_program = re.fullmatch(
            r"vllm|llama-server|spark|(ba)?sh|python[\d.]*|sleep|tail|env|sglang|\w+=.*", first
        )
        if entrypoint is not None or names_a_program or not engine:
            self.idle = launch
            self.command([*(entrypoint or []), *words], replace(launch, env=dict(launch.env)), depth + 1)
        elif engine == "ollama" or not (words or any(name.startswith("LLAMA_ARG_") for name in launch.env)):
            self.idle = launch
        else:
            words = words[1:] if words[:1] in (["serve"], ["--server"]) else words
            self.launches.append(replace(launch, engine=engine, words=words))
