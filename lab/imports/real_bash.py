"""Asks real bash what a script passes to `docker` or an engine, with stubs in their place.

The shell is restricted and its PATH is an empty folder, so the script can start no program and write no file.
"""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass

_PRELUDE = r"""
record() (
  IFS=$' \t\n'
  printf '%s\0' "$#" "$@"
  for name in $(compgen -e); do printf '%s\0' "$name=${!name}"; done
  printf '\1'
) >&9
docker() { record docker "$@"; }
vllm() { record vllm "$@"; }
llama-server() { record llama-server "$@"; }
exec 9>&1 >/dev/null
exec() { "$@"; exit; }
source() { :; }
command_not_found_handle() { :; }
cat() { local text; IFS= read -r -d '' text; printf %s "$text"; }
"""
# Whatever file a container's script insists on, a volume would have brought.
FILES_EXIST = """[() { case "$1 $2" in '! -'[fde]) return 1;; -[fde]' '*) return 0;; esac; builtin [ "$@"; }\n"""


@dataclass(frozen=True)
class Call:
    words: list[str]
    env: dict[str, str]


def calls(script: str, arguments: tuple[str, ...] = ("script",), env: dict[str, str] | None = None) -> list[Call]:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [shutil.which("bash") or "bash", "--norc", "-c", f"{_PRELUDE}set -r\n{script}", *arguments],
            env={name: value for name, value in (env or {}).items() if name.isidentifier() and not _steers(name)}
            | {"PATH": folder, "LC_ALL": "C.UTF-8"},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=20,
        )
    found = []
    for record in done.stdout.split("\1")[:-1]:
        count, *fields = record.split("\0")[:-1]
        variables = dict(each.partition("=")[::2] for each in fields[int(count) :])
        own = ("PATH", "LC_ALL", "PWD", "OLDPWD", "SHLVL", "_")
        found.append(Call(fields[: int(count)], {name: value for name, value in variables.items() if name not in own}))
    return found


def _steers(name: str) -> bool:
    """Tells whether a variable would make bash itself load something."""
    return name.startswith(("BASH", "LD_", "GCONV")) or name in ("ENV", "SHELLOPTS", "PS4")
