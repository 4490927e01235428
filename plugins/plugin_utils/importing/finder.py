"""Finds the servers that commands would start, through wrappers, shells and containers."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..findings import BadInput
from . import docker, holes, programs
from .bash.interpreter import Shell
from .bash.machine import Command, World, resolved
from .launch import Launch
from .limits import MAX_SERVERS, Budget, OverLimit, check_count
from .neighbours import Neighbours

# They look, wait, tidy up or download, which sparkfleet does in its own way.
_HARMLESS = re.compile(
    r"curl|wget|sleep|hf|huggingface-cli|mkdir|jq|echo|grep|awk|sed|tail|head|wc|sort|uniq|date|ls|which|type|id|stat"
    r"|nproc|uname|hostname|whoami|nvidia-smi|free|df|du|ps|pgrep|kill|pkill|wait|ss|lsof|ip|find|xargs|bc|expr|ollama"
    r"|touch|chmod|rm|mktemp|true|tee|cat|nc|ping|watch|logger|tput|conda|docker-compose|journalctl|systemctl"
)
_IMAGES = {"vllm": "vllm", r"llama[._-]?cpp": "llamacpp", "ollama": "ollama", "atlas": "atlas", "sglang": "sglang"}
_PROGRAM = re.compile(r"vllm|llama-server|spark|(ba)?sh|python[\d.]*|sleep|tail|env|sglang|\w+=.*|.*\.sh")


def _engine_of(image: str) -> str:
    return next((name for pattern, name in _IMAGES.items() if re.search(pattern, image.lower())), "")


class Finder:
    def __init__(self, size: int = 0, folder: Path | None = None) -> None:
        self.world = World(Budget(size))
        self.budget, self.notes = self.world.budget, self.world.notes
        self.neighbours = Neighbours(self.world, folder)
        self.launches: list[Launch] = []
        # Why something was left out.
        self.refusals: list[BadInput] = []
        # The programs that sparkfleet will not run, on the host and in a container before its server.
        self.left_on_host: dict[str, None] = {}
        self.left_in_container: dict[str, None] = {}
        self._containers: dict[str, Launch] = {}
        # The container or Ollama server that was started last.
        self._latest = Launch(in_container=True)
        self._built: set[str] = set()
        self._distinct: set[str] = set()

    def add(self, launch: Launch) -> None:
        self.budget.step(len(launch.words) + len(launch.env) + len(launch.volumes))
        check_count(len(launch.words))
        self._distinct.add(self.budget.made(repr(launch)))
        if len(self._distinct) > MAX_SERVERS:
            raise OverLimit(f"it goes beyond the limit of {MAX_SERVERS} servers.")
        self.launches.append(launch)
        self.world.servers_started += 1

    def script(self, text: str, around: Launch, caller: Command | None = None) -> None:
        """Follows a script. The words of `caller` are its $0, $1 and so on."""
        caller = caller or Command([], around.env, around.folder)
        Shell(self.world, partial(self._command_of_script, around=around), caller).run(text)

    def _command_of_script(self, command: Command, around: Launch) -> None:
        try:
            self.command(command, around)
        except BadInput as error:
            self.leave_out("one of its commands", error)

    def command(self, command: Command, around: Launch) -> None:
        env = dict(command.env)
        self.budget.step(len(env) // 20)
        if not (words := programs.unwrapped(command.words, env)):
            return
        command, program = replace(command, words=words, env=env), programs.name_of(words[0])
        with self.budget.nested():
            if found := programs.server(words):
                self._server(*found, command, around)
            elif program in ("docker", "podman", "nerdctl"):
                self._docker(command)
            elif call := programs.shell_call(words):
                self._shell(call, command, around)
            elif "/" in words[0] and resolved(command.folder, words[0]) in self.world.files:
                self._shell(programs.ShellCall(file=words[0], arguments=tuple(words)), command, around)
            elif words[:2] == ["ollama", "serve"]:
                self._latest = replace(around, engine="ollama", env=env)
            elif not _HARMLESS.fullmatch(program) or (program == "sed" and "-i" in words):
                self._leave(words, around)

    def _server(self, engine: str, words: list[str], command: Command, around: Launch) -> None:
        env = {name: value for name, value in around.env.items() if holes.is_hole(value, holes.Kind.ABSENT)}
        if engine == "ollama" and self._latest.engine == "ollama":
            env |= self._latest.env
        self.add(replace(around, engine=engine, words=words, env=env | command.env, folder=command.folder))

    def _leave(self, words: list[str], around: Launch) -> None:
        """Remembers a program by its name alone, as its arguments could hold a secret."""
        name = programs.name_of(words[0])
        if name.startswith("python"):
            name = next((word for word in words[1:3] if re.fullmatch(r"[\w/-]+(\.\w+)+", word)), name)
        elif name.endswith(".sh"):
            name = words[0]
        if re.fullmatch(r"[a-z/.][\w./-]{0,120}", name):
            (self.left_in_container if around.in_container else self.left_on_host)[name] = None

    def _shell(self, call: programs.ShellCall, command: Command, around: Launch) -> None:
        text, stdin = call.script, command.stdin
        if call.file is not None:
            text = self.world.files.get(resolved(command.folder, call.file))
            if text is None:
                self._leave([call.file], around)
        elif text is None:
            text, stdin = command.stdin, None
        if text is not None:
            self.script(text, around, replace(command, words=list(call.arguments), stdin=stdin))

    def _docker(self, command: Command) -> None:
        verb, words = docker.verb_and_rest(command.words)
        if verb == "build":
            self._built |= {words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-t", "--tag")}
        if verb not in ("run", "create", "exec"):
            return
        invocation = docker.parse(words)
        if verb == "exec":
            running = self._containers.get(invocation.target, self._latest)
            self.budget.step((len(running.env) + len(running.volumes)) // 20)
            launch = replace(running, env=dict(running.env))
        else:
            image = invocation.target
            launch = Launch(image=image, in_container=True, is_built=image in self._built)
            self._latest = self._containers[invocation.last("name") or ""] = launch
        for name in [value for option, value in invocation.options if option == "env-file"]:
            self._env_file(name, launch, command.env)
        notes = [f"Docker's options in {name} are not known, and are left out." for name in invocation.unknown]
        if lost := docker.apply(invocation, launch, command):
            notes.append(f"Docker's {', '.join(lost)} is not carried over.")
        self.notes += notes
        if verb == "exec":
            self.command(Command(invocation.command, launch.env, launch.folder, command.stdin), launch)
            return
        entrypoint = invocation.last("entrypoint")
        self.container(launch, None if entrypoint is None else entrypoint.split(), invocation.command, command.stdin)

    def _env_file(self, name: str, launch: Launch, outer: dict[str, str]) -> None:
        """Reads `--env-file`, in which quotes and dollar signs are plain text."""
        if (text := self.neighbours.text(name)) is None:
            self.notes.append(f"Docker's --env-file {holes.shown(name)} is not at hand. Add its variables to env.")
        for line in map(str.lstrip, (text or "").splitlines()):
            self.budget.step()
            if line and not line.startswith("#"):
                launch.add_variable(line, outer)

    def container(
        self, launch: Launch, entrypoint: list[str] | None, words: list[str], stdin: str | None = None
    ) -> None:
        """Follows a container's start. With no entrypoint given, the image's name has to tell what it runs."""
        engine, first = _engine_of(launch.image), "".join(words[:1])
        names_a_program = not first.startswith("-") and _PROGRAM.fullmatch(programs.name_of(first))
        if entrypoint is not None or names_a_program or (not engine and not first.startswith("-")):
            self.command(Command([*(entrypoint or []), *words], launch.env, launch.folder, stdin), launch)
        elif not engine:
            self.notes.append(
                f"the name of the image {holes.shown(launch.image)} does not tell which engine it starts. "
                "Give the program as its entrypoint."
            )
        elif engine == "ollama":
            launch.engine = engine
        elif words or any(name.startswith("LLAMA_ARG_") for name in launch.env):
            self.add(replace(launch, engine=engine, words=words[1:] if first in ("serve", "--server") else words))

    def leave_out(self, what: str, error: BadInput) -> None:
        """Goes on without one of a file's servers, unless the whole import has gone beyond a limit."""
        if isinstance(error, OverLimit):
            raise error
        self.notes.append(f"{what} is left out: {error}")
        self.refusals.append(error)

    def all_notes(self) -> list[str]:
        notes = list(self.notes)
        if self.left_on_host:
            notes.append(f"not carried over, as sparkfleet runs the engine alone: {_listed(self.left_on_host)}.")
        if self.left_in_container:
            notes.append(
                f"INCOMPLETE: the container also runs {_listed(self.left_in_container)}, which sparkfleet never does. "
                "If the engine needs that, put it in one of patches."
            )
        return notes


def _listed(names: dict[str, None]) -> str:
    return ", ".join(list(names)[:12]) + (" and more" if len(names) > 12 else "")
