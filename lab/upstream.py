"""python -m lab.upstream: has the newest vLLM, SGLang and llama.cpp read the command of every bundled recipe.

The exit status is 0 only if every command was read and accepted.
"""

import argparse
import json
import sys
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import docker
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.engines import ENGINES
from packaging.requirements import Requirement
from packaging.version import Version

from . import engine, engines, images, recipes
from .common import CACHE, SOURCE, LabError, run, say
from .systems import CURRENT

CANNOT_CHECK = 77
# A parser that accepts this flag has checked nothing.
NO_SUCH_FLAG = "--no-such-flag"
# Those of its requirements that its parser imports. Most of the others need CUDA.
FOR_SGLANGS_PARSER = {
    *("aiohttp", "compressed-tensors", "einops", "fastapi", "IPython", "meteorjson", "msgspec", "numpy", "openai"),
    *("openai-harmony", "partial_json_parser", "pillow", "psutil", "pybase64", "pydantic", "pyzmq", "requests"),
    *("sentencepiece", "setproctitle", "transformers", "uvicorn", "xgrammar"),
}


@dataclass
class Report:
    program: str
    commands: int
    # What the program said, by the name of the command.
    refused: dict[str, str] = field(default_factory=dict)
    unchecked: dict[str, str] = field(default_factory=dict)
    # What this way of testing leaves open.
    limits: list[str] = field(default_factory=list)

    @property
    def accepted(self) -> int:
        return self.commands - len(self.refused) - len(self.unchecked)

    def text(self) -> str:
        lines = [f"{self.program} accepts {self.accepted} of {self.commands} commands."]
        lines += [f"  REFUSED      {name}: {message}" for name, message in self.refused.items()]
        lines += [f"  NOT CHECKED  {name}: {message}" for name, message in self.unchecked.items()]
        lines += [f"  Not tested: {limit}." for limit in self.limits]
        return "\n".join(lines)


def _cpu_torch(python: Path, pinned: str) -> str | None:
    """Return the CPU build of the pinned torch if pip knows one, or else its newest CPU build."""
    listing = run(python, "-m", "pip", "index", "versions", "torch").replace(",", " ").split()
    builds = [word for word in listing if word.endswith("+cpu")]
    if f"{pinned}+cpu" in builds:
        return f"{pinned}+cpu"
    return max(builds, key=Version, default=None)


def _install_vllm(folder: Path) -> tuple[str, list[str]]:
    """Install the newest wheel without its GPU libraries. Returns its version, and how this differs from an image."""
    python = folder / "bin/python"
    if not python.exists():
        run(sys.executable, "-m", "venv", folder)
    install: tuple[str | Path, ...] = (python, "-m", "pip", "install", "--no-compile")
    say(f"installing the newest vLLM in {folder}")
    run(*install, "--upgrade", "--no-deps", "--only-binary=:all:", "vllm")
    (wheel,) = metadata.distributions(name="vllm", path=[str(each) for each in folder.glob("lib/*/site-packages")])
    needs = [Requirement(line) for line in wheel.requires or []]
    needs = [need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    # The wheel lists what all of vLLM's builds need, then torch, and then the libraries for CUDA.
    at = [need.name for need in needs].index("torch")
    limits = [f"anything that needs {', '.join(need.name for need in needs[at + 1 :])}, which are left out"]
    pinned = next(iter(needs[at].specifier)).version
    torch = _cpu_torch(python, pinned)
    if torch is None:
        say("pip knows no CPU build of torch, so this downloads CUDA's libraries too: several GB, once")
    elif torch != f"{pinned}+cpu":
        limits.append(f"torch {pinned}, which vLLM asks for. This ran on {torch}")
    run(*install, f"torch=={torch or pinned}", *(str(need) for need in needs[:at]))
    return wheel.version, limits


def judge_vllm(python: Path, program: str, commands: dict[str, list[str]]) -> Report:
    """Run the dry parse on each command, with the vLLM that this Python has."""
    return _judge(python, program, recipes.vllm_parse(), commands, ["vllm", "serve", "model", NO_SUCH_FLAG])


def _judge(python: Path, program: str, script: str, commands: dict[str, list[str]], control: list[str]) -> Report:
    request = json.dumps([script, commands | {NO_SUCH_FLAG: control}])
    # -P, or the lab's own modules would hide vLLM's libraries of the same names.
    output = run(python, "-P", SOURCE / "parse_each.py", input=request)
    results = json.loads(output.splitlines()[-1])
    if results.pop(NO_SUCH_FLAG)[0] == 0:
        raise LabError(f"the dry parse accepts {NO_SUCH_FLAG} with {program}, so it checks nothing")
    report = Report(program, len(commands))
    for name, (status, message) in results.items():
        if status == CANNOT_CHECK:
            report.unchecked[name] = message
        elif status:
            report.refused[name] = message
    return report


def vllm() -> Report:
    folder = CACHE / "upstream/vllm"
    version, limits = _install_vllm(folder)
    report = judge_vllm(folder / "bin/python", f"vLLM {version}", recipes.commands("vllm"))
    report.limits = ["values that vLLM checks only once it has the model and a GPU", *limits]
    return report


def sglang() -> Report:
    folder = CACHE / "upstream/sglang"
    python = folder / "bin/python"
    if not python.exists():
        run(sys.executable, "-m", "venv", folder)
    say(f"installing the newest SGLang in {folder}")
    install: tuple[str | Path, ...] = (python, "-m", "pip", "install", "--no-compile")
    run(*install, "--upgrade", "--no-deps", "--only-binary=:all:", "sglang")
    (wheel,) = metadata.distributions(name="sglang", path=[str(each) for each in folder.glob("lib/*/site-packages")])
    torch = _cpu_torch(python, "")
    needs = [need for need in map(Requirement, wheel.requires or []) if need.name in FOR_SGLANGS_PARSER]
    run(*install, f"torch=={torch}" if torch else "torch", "triton", *map(str, needs))
    # The parser imports it and never calls it, and its wheel does not load beside the CPU's torch.
    run(*install, "--no-deps", "torchvision")
    for registrations in folder.glob("lib/*/site-packages/torchvision/_meta_registrations.py"):
        registrations.write_text("")
    # The dry parse gets what follows `python3 -m sglang.launch_server`, and parse_each.py drops two words.
    commands = {name: argv[1:] for name, argv in recipes.commands("sglang").items()}
    control = [*next(iter(commands.values())), NO_SUCH_FLAG]
    report = _judge(python, f"SGLang {wheel.version}", ENGINES["sglang"].rehearsal([])[2], commands, control)
    report.limits = ["values that SGLang checks only once it has the model and a GPU", "its own torch and kernels"]
    return report


def flags_of(argv: list[str]) -> list[list[str]]:
    """Split a command into its long flags, each with its values."""
    flags: list[list[str]] = []
    for word in argv[1:]:
        if word.startswith("--") or not flags:
            flags.append([])
        flags[-1].append(word)
    return flags


def _start_llamacpp(client: docker.DockerClient) -> tuple[Any, str]:
    """Start an idle container with the newest llama.cpp that can be had. Returns it, and its llama-server."""
    idle = {"entrypoint": ["sleep", "1800"], "detach": True, "auto_remove": True}
    if public := images.pull(client, engines.PUBLIC["llamacpp"]):
        container = client.containers.run(public, network_mode="none", **idle)
        return container, public.attrs["Config"]["Entrypoint"][0]
    say("no public image can be pulled, so llama.cpp is the newest of Debian testing")
    container = client.containers.run(images.build(client, "llamacpp", CURRENT), network_mode="host", **idle)
    update = "apt-get update -o Acquire::Check-Valid-Until=false --error-on=any"
    upgrade = "apt-get install -y --no-install-recommends llama.cpp-tools libllama0 libggml0"
    status, output = container.exec_run(["sh", "-c", f"{update} && {upgrade}"])
    if status:
        container.kill()
        raise LabError(f"llama.cpp could not be brought up to date:\n{output.decode()[-3000:]}")
    return container, "llama-server"


def _judge_llamacpp(container: Any, server: str) -> Report:
    def refusal(words: list[str]) -> str:
        status, output = container.exec_run(ENGINES["llamacpp"].rehearsal([server, *words]))
        if not status:
            return ""
        return " ".join(output.decode().split())[:200] or f"exit status {status}"

    version = " ".join(container.exec_run([server, "--version"]).output.decode().split())
    if not refusal([NO_SUCH_FLAG]):
        raise LabError(f"llama.cpp accepts {NO_SUCH_FLAG}, so the dry parse checks nothing")
    commands = recipes.commands("llamacpp")
    report = Report(f"llama.cpp ({version})", len(commands))
    for name, argv in commands.items():
        if message := refusal(argv[1:]):
            # It stops at the first flag that it refuses, so each is tried alone.
            alone = [f"{flag[0]} ({why})" for flag in flags_of(argv) if (why := refusal(flag))]
            report.refused[name] = "; ".join(alone) or message
    report.limits = ["a build for CUDA, and values that llama.cpp checks only when it loads the model"]
    return report


def llamacpp() -> Report:
    was_running = engine.running() is not None
    try:
        container, server = _start_llamacpp(engine.start())
        try:
            return _judge_llamacpp(container, server)
        finally:
            container.kill()
    finally:
        if not was_running:
            engine.stop()


def main() -> int:
    parts = {"vllm": vllm, "sglang": sglang, "llamacpp": llamacpp}
    parser = argparse.ArgumentParser(prog="python -m lab.upstream")
    parser.add_argument("parts", nargs="*", metavar="vllm|sglang|llamacpp", help="by default all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := [name for name in chosen if name not in parts]:
        parser.error(f"there is no part {unknown[0]!r}. Choose from {', '.join(parts)}")
    failed = False
    for name in chosen:
        try:
            report = parts[name]()
        except (LabError, docker.errors.DockerException) as error:
            print(f"{name} was NOT CHECKED: {error}", flush=True)
            failed = True
        else:
            print(report.text(), flush=True)
            failed |= report.accepted < report.commands
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
