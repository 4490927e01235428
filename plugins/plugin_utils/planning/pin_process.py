"""Has pins resolved in a newly executed process.

Ansible runs its tasks in forked workers. On macOS, Python's HTTP clients ask the system for its proxies, which can
kill a process that has been forked and not executed.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import TypedDict, cast

from ...module_utils.contract.words import FreeForm, Word
from .. import kit
from ..findings import BadInput

# Ansible finds the collection in ways that a new interpreter does not, so that is told where this very copy is.
_PROGRAM = """\
import sys, types
sys.modules["sparkfleet_kit"] = kit = types.ModuleType("sparkfleet_kit")
kit.__path__ = [sys.argv[1]]
from sparkfleet_kit.plugins.plugin_utils.planning import pin_resolver
pin_resolver.main()
"""


class PinKind(Word):
    """A section of the lock file, as `sparkfleet upgrade` names it."""

    IMAGES = "images"
    MODELS = "models"


class Question(TypedDict):
    kind: PinKind
    # The fields of an Image or a Source.
    subject: FreeForm
    # The variables that say where to ask, and with which secrets.
    settings: FreeForm


class Answer(TypedDict):
    # As the lock file has it. Empty if there is an error.
    pin: FreeForm
    error: str
    warnings: list[str]


def ask(questions: list[Question], folder: Path) -> list[Answer]:
    """Answer each question. They hold secrets, so they travel on standard input."""
    # -P keeps files in the current folder from being imported.
    command = [sys.executable, "-P", "-c", _PROGRAM, str(kit.ROOT), str(folder)]
    try:
        done = subprocess.run(command, input=json.dumps(questions).encode(), capture_output=True, check=False)
    except OSError as error:
        raise BadInput(f"cannot start {sys.executable} to resolve pins: {error.strerror}.") from None
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise BadInput(f"the process that resolves pins ended with status {done.returncode}. {last_line}".strip())
    return cast(list[Answer], json.loads(done.stdout))
