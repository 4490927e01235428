"""Finds and reads the files that sparkfleet_hooks names."""

import os
from collections.abc import Callable
from pathlib import Path

from ...module_utils.contract.words import Word
from ..findings import BadInput, Findings
from .schema import Hooks


class Hook(Word):
    BEFORE_SWITCH = "before_switch"
    AFTER_SWITCH = "after_switch"
    ON_FAILURE = "on_failure"


def find(
    hooks: Hooks | None, folder: Path, findings: Findings, check_tasks: Callable[[Path], None] | None = None
) -> dict[str, str]:
    """Return the absolute path of each of a host's hooks. One that is missing is an error, and is left out.

    So is one for which `check_tasks` raises BadInput.
    """
    found = {}
    for hook, given in (hooks.model_dump(exclude_none=True) if hooks else {}).items():
        path = folder / os.path.expanduser(given)
        try:
            if not os.path.isfile(path):
                raise BadInput(f"there is no file {path}. Name a file of tasks, absolute or relative to {folder}.")
            if check_tasks:
                check_tasks(path)
        except BadInput as error:
            findings.error(f"sparkfleet_hooks.{hook}: {error}")
        else:
            found[hook] = str(path)
    return found
