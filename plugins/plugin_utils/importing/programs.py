"""Knows the programs that start a server, and those that only run the command after their own options."""

import posixpath
import re
from dataclasses import dataclass

from ..findings import BadInput
from . import holes


@dataclass(frozen=True)
class _Wrapper:
    # The options that take a value.
    options: str = ""
    # How many words of its own stand between the options and the command.
    operands: int = 0


_UV = _Wrapper("--with --python -p --from --project --directory --extra --group --env-file --index --index-url")
_CONDA = _Wrapper("-n --name -p --prefix --cwd")
_WRAPPERS = {
    **dict.fromkeys(("nohup", "setsid", "command", "dumb-init", "tini", "unbuffer", "caffeinate"), _Wrapper()),
    **dict.fromkeys(("poetry run", "pipx run", "pdm run", "systemd-inhibit", "prlimit"), _Wrapper()),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), _CONDA),
    **dict.fromkeys(("uv run", "uvx"), _UV),
    **dict.fromkeys(("sudo", "doas", "runuser"), _Wrapper("-u -g --user --group -D -C -p")),
    **dict.fromkeys(("gosu", "su-exec", "taskset", "chrt"), _Wrapper(operands=1)),
    "env": _Wrapper("-u --unset -C --chdir"),
    "exec": _Wrapper("-a"),
    "time": _Wrapper("-f -o --format --output"),
    "nice": _Wrapper("-n --adjustment"),
    "ionice": _Wrapper("-c -n --class --classdata"),
    "stdbuf": _Wrapper("-i -o -e"),
    "timeout": _Wrapper("-s -k --signal --kill-after", 1),
    "flock": _Wrapper("-w -E --timeout", 1),
    "numactl": _Wrapper("-i -m -N -C -p --interleave --membind --cpunodebind --physcpubind --preferred"),
    "systemd-run": _Wrapper("-u -p --unit --property --uid --gid --slice --description"),
    "pixi run": _Wrapper("-e --environment"),
    "screen": _Wrapper("-S -dmS -Logfile"),
}
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_VERBS = {
    ("vllm", "serve"): "vllm",
    ("vllm.entrypoints.cli.main", "serve"): "vllm",
    ("spark", "serve"): "atlas",
    ("sglang", "serve"): "sglang",
    ("ollama", "run"): "ollama",
    ("ollama", "pull"): "ollama",
}
_OTHER_ENGINES = ("trtllm", "vllm-omni", "vllm_omni", "text-generation-launcher", "lmdeploy")
_SHELLS = {"bash", "sh", "dash", "zsh", "ash"}
_SSH_OPTIONS = {f"-{letter}" for letter in "bcDEeFiJLlmOopRSw"}
_TMUX_OPTIONS = {"-s", "-n", "-c", "-t", "-e", "-x", "-y"}


def name_of(word: str) -> str:
    return posixpath.basename(word).removesuffix(".exe")


def _after_options(words: list[str], at: int, with_value: set[str]) -> int:
    while at < len(words) and words[at].startswith("-"):
        at += 1 + (words[at] in with_value)
    return at


def unwrapped(words: list[str], env: dict[str, str]) -> list[str]:
    """Gives the command behind any wrappers, and adds to `env` the variables that they set."""
    at = 0
    while at < len(words):
        program = name_of(words[at])
        with_verb = " ".join([program, *words[at + 1 : at + 2]])
        if match := _ASSIGNMENT.fullmatch(words[at]):
            env[match[1]] = match[2]
            at += 1
        elif holes.is_hole(words[at], holes.Kind.ABSENT):
            at += 1
        elif wrapper := _WRAPPERS.get(program) or _WRAPPERS.get(with_verb):
            first = at + (1 if program in _WRAPPERS else 2)
            at = _after_options(words, first, set(wrapper.options.split())) + wrapper.operands
        else:
            break
    return words[at:]


def server(words: list[str]) -> tuple[str, list[str]] | None:
    """Gives the engine and its arguments, if the command starts one."""
    program = name_of(words[0])
    if program.startswith("python"):
        at = next((at for at, word in enumerate(words) if at and word not in ("-u", "-O", "-B")), 0)
        if words[at] == "-m" and words[at + 1 :]:
            program, words = words[at + 1], words[at + 1 :]
    if program == "vllm.entrypoints.openai.api_server":
        return "vllm", words[1:]
    if program == "sglang.launch_server":
        return "sglang", words[1:]
    if program == "llama-server":
        return "llamacpp", words[1:]
    if program.startswith(_OTHER_ENGINES):
        raise BadInput(f"it starts {program.partition('.')[0]}, which sparkfleet does not know. Use engine: container.")
    engine = _VERBS.get((program, "".join(words[1:2])))
    if engine == "ollama":
        at = _after_options(words, 2, {"--keepalive", "--format"})
        return engine, words[at : at + 1]
    return (engine, words[2:]) if engine else None


@dataclass(frozen=True)
class ShellCall:
    """Describes a shell's start. With neither a script nor a file, it reads its input."""

    script: str | None = None
    file: str | None = None
    # $0, $1 and so on.
    arguments: tuple[str, ...] = ()


def shell_call(words: list[str]) -> ShellCall | None:
    """Tells what a shell would run, if the command starts one."""
    program = name_of(words[0])
    if program in _SHELLS:
        return _shell_itself(words)
    if program == "ssh":
        return ShellCall(" ".join(words[_after_options(words, 1, _SSH_OPTIONS) + 1 :]) or None)
    if program == "su" and "-c" in words[:-1]:
        return ShellCall(words[words.index("-c") + 1])
    if program == "tmux" and words[1:2] in (["new"], ["new-session"], ["new-window"], ["send-keys"]):
        rest = words[_after_options(words, 2, _TMUX_OPTIONS) :]
        return ShellCall(" ".join(word for word in rest if word not in ("Enter", "C-m")))
    return None


def _shell_itself(words: list[str]) -> ShellCall:
    at, letters = 1, ""
    while at < len(words) and words[at].startswith(("-", "+")):
        option = words[at]
        at += 1
        if option == "--":
            break
        if not option.startswith("--"):
            letters += option
            at += option.lower().count("o")
    rest = words[at:]
    if "c" in letters:
        return ShellCall("".join(rest[:1]), arguments=tuple(rest[1:]))
    if "s" in letters or not rest:
        return ShellCall(arguments=(words[0], *rest))
    return ShellCall(file=rest[0], arguments=tuple(rest))
