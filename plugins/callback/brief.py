"""Output for the sparkfleet command: what the kit's actions say, and failures that no report follows."""

from typing import Any

from ansible.plugins.callback import CallbackBase

DOCUMENTATION = """
name: brief
type: stdout
short_description: Only sparkfleet's own progress and reports
description: Leaves out Ansible's plays, tasks and recap. The sparkfleet command uses it.
author: The sparkfleet maintainers
"""


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "sparkfleet.kit.brief"

    def v2_runner_on_ok(self, result: Any) -> None:
        if result.is_changed():
            self._display.display(f"{result.host.name}: {result.task.name}", color="yellow")

    def v2_on_file_diff(self, result: Any) -> None:
        if result.result.get("diff"):
            self._display.display(self._get_diff(result.result["diff"]))

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if "reported" not in result.task.tags and not ignore_errors:
            who = "" if result.task.run_once else f"{result.host.name}: "
            self._display.display(f"{who}{result.result.get('msg', 'failed')}", color="red", stderr=True)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._display.display(f"{result.host.name}: {result.result.get('msg')}", color="red", stderr=True)
