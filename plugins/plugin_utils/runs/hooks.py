"""Checks the tasks of the user's hooks, and words their failures."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ...module_utils.contract.words import FreeForm
from ..findings import BadInput
from ..planning.hooks import Hook

MAX_MESSAGE = 1000
_SECTIONS = ("block", "rescue", "always")
_AFTERMATH = {
    Hook.BEFORE_SWITCH: "The host was left as it was.",
    Hook.AFTER_SWITCH: "The host has switched, and stays so.",
    Hook.ON_FAILURE: "",
}


def check_tasks(tasks: object, path: Path, trouble_of: Callable[[FreeForm], str]) -> None:
    """Refuse a file's content unless it is a list of tasks. `trouble_of` says why Ansible could not load one.

    Such a file would otherwise end the run in the middle, with no unlock and no report.
    """
    if tasks is None:
        return
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        raise BadInput(f"{path} must be a list of tasks, each beginning with a dash.")
    for task in tasks:
        if "hosts" in task:
            raise BadInput(f"{path} is a playbook. Leave only its list of tasks in it.")
        if "block" in task:
            for section in _SECTIONS:
                check_tasks(task.get(section), path, trouble_of)
        elif trouble := trouble_of(task):
            raise BadInput(f"{path} has a task that Ansible cannot load: {trouble}")


def message_of(result: FreeForm) -> str:
    """Return a failed task's message, or those of its loop's failed items."""
    failed = [each for each in result.get("results") or [] if isinstance(each, Mapping) and each.get("failed")]
    parts = [str(each.get(key) or "") for each in failed or [result] for key in ("msg", "reason", "stderr")]
    return " ".join(filter(None, parts)) or "it gave no reason"


def explain(hook: Hook, task: FreeForm, result: FreeForm) -> str:
    """Word the failure of a hook's task, from Ansible's record of the task and its result."""
    is_secret = task.get("no_log") or result.get("_ansible_no_log")
    why = "its output is hidden by no_log" if is_secret else message_of(result)[-MAX_MESSAGE:].strip().rstrip(".")
    return f"the hook {hook} failed at `{task.get('name') or task.get('action')}`: {why}. {_AFTERMATH[hook]}".strip()
