"""Runs the commands that a page of the manual prints, and records or checks what they print.

| In the page | What happens |
| a `console` block | each `$ command` runs. One that ends in `# exits 1` has to fail, and any other to succeed |
| a `yml` or `sh` block whose first line is `# PATH` | that file is written, without that line |
| `<!-- lab: COMMAND -->` | it runs unseen, to set the scene |
"""

import re
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

from .common import LabError

_STEP = re.compile(
    r"^```console\n(?P<session>.*?)^```"
    r"|^```(?:yml|sh)\n# (?P<path>[\w./-]+)\n(?P<content>.*?)^```"
    r"|^<!-- lab: (?P<unseen>.*?) -->",
    re.DOTALL | re.MULTILINE,
)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_END = "the command has ended with"
MOST_LINES = 32


class Shell:
    """One bash, so that a folder and variables last from command to command."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(["bash"], cwd=folder, env=environment, text=True, **pipes)  # type: ignore[call-overload]

    def run(self, command: str) -> str:
        self.process.stdin.write(f"{{ {command}\n}} < /dev/null; echo {_END} $?\n")
        self.process.stdin.flush()
        output = ""
        while _END not in output and (line := self.process.stdout.readline()):
            output += line
        output, _, status = output.partition(_END)
        if status.strip() != ("1" if command.endswith("# exits 1") else "0"):
            raise LabError(f"`{command}` ended with status {status.strip()}:\n{output[-6000:]}")
        return output

    def close(self) -> None:
        self.process.communicate()


def shortened(output: str) -> str:
    """Leave out a run's progress: keep its report, or else the end of a long output."""
    lines = [
        line.rstrip() for line in output.partition("\nTASK [Show what each host runs]")[0].strip("\n").splitlines()
    ]
    start = max((at for at, line in enumerate(lines) if line.startswith("Host ")), default=0)
    start = start or max(len(lines) - MOST_LINES, 0)
    return "".join(f"{line}\n" for line in ["..."] * bool(start) + lines[start:])


def words(text: str) -> set[str]:
    """Return the words that stay the same from run to run, which those with a digit do not."""
    return {word for word in re.findall(r"\w+", text) if word.isalpha() and not re.fullmatch("[a-f]+", word)}


def play(page: str, shell: Shell, tidy: Callable[[str], str]) -> tuple[str, list[str]]:
    """Return the page with fresh output, and a complaint for each command that no longer prints what it shows."""
    stale = []

    def command(match: re.Match[str]) -> str:
        output = tidy(shell.run(match[1]))
        if gone := words(match[2]) - words(output):
            stale.append(f"`{match[1]}` no longer prints {', '.join(sorted(gone))}:\n{output}")
        return f"$ {match[1]}\n{shortened(output)}"

    def step(match: re.Match[str]) -> str:
        if match["session"]:
            return f"```console\n{_COMMAND.sub(command, match['session'])}```"
        if match["path"]:
            shell.run(
                f"mkdir -p $(dirname {match['path']}) && printf %s {shlex.quote(match['content'])} > {match['path']}"
            )
        else:
            shell.run(match["unseen"])
        return match[0]

    return _STEP.sub(step, page), stale
