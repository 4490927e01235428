"""What the kit's action plugins share."""

import json
import shlex
from abc import abstractmethod
from pathlib import Path
from typing import TypedDict, cast

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.contract import paths
from ..module_utils.contract.errors import HostError
from ..module_utils.contract.operations import Call, Reply, Request
from ..module_utils.contract.words import FreeForm
from . import ansible_private
from .findings import BadInput, Findings
from .planning import hardware, lockfile, variables
from .planning.catalog import Catalog
from .planning.fleet import HostPlan, plan_host
from .prepare import agent
from .runs.state import Run
from .runs.terms import DEPLOYING, Mode, Pin
from .runs.trouble import CallFailed, Trouble, classify
from .tables import printable

display = Display()


class Refused(Exception):
    """The task fails with this text."""


class Diff(TypedDict):
    before: str
    after: str


class TaskResult(TypedDict, total=False):
    """What an action hands back to Ansible."""

    changed: bool
    diff: Diff | list[Diff]
    failed: bool
    msg: str


class KitAction(ActionBase):
    _supports_check_mode = True

    @abstractmethod
    def act(self, args: FreeForm) -> TaskResult:
        """Do the task. A Refused, BadInput or HostError fails it, with no traceback."""

    def run(self, tmp: None = None, task_vars: FreeForm | None = None) -> TaskResult:
        super().run(tmp, task_vars)
        self.task_vars = task_vars or {}
        self.host = str(self.task_vars["inventory_hostname"])
        self.state = Run()
        try:
            result = self.act(variables.plain(self._task.args))
        except (Refused, BadInput, HostError) as error:
            return TaskResult(failed=True, msg=printable(str(error)))
        finally:
            ansible_private.remove_remote_folder(self)
        result.setdefault("changed", False)
        return result

    @property
    def dry(self) -> bool:
        """Whether this is a run with --check."""
        return bool(self._task.check_mode)

    @property
    def shows_diff(self) -> bool:
        return bool(self._task.diff)

    @property
    def target(self) -> str:
        """The host that the task talks to."""
        return str(self._task.delegate_to or self.host)

    def say(self, text: str, color: str | None = None) -> None:
        display.display(printable(text), color=color)

    def warn(self, *warnings: str) -> None:
        """Show warnings of the target now, and keep them for the end of the report."""
        for warning in warnings:
            self.say(f"warning: {self.target}: {warning}", "yellow")
            self.state.warn(self.target, warning)

    def call(self, operation: Call[Request, Reply], request: Request) -> Reply:
        """Make one short call to the target. A request's `secrets` travel apart from it, so that no log has them."""
        if self.dry and operation.changes:
            raise Refused(f"the call {operation.name} changes the host, so it cannot be made under --check.")
        return cast(Reply, json.loads(self._send(operation.name, dict(cast(FreeForm, request)))))

    def _through_program(self, name: str, request: FreeForm) -> FreeForm | None:
        """Have the host's own program answer, which spares packing and sending a module. None if it did not begin."""
        if not ansible_private.can_pipeline(self):
            return None
        command = shlex.join([paths.PROGRAM, "call", name, agent.version()])
        ended = self._low_level_execute_command(command, in_data=json.dumps({"secrets": {}, **request}).encode())
        lines = ended["stdout"].splitlines()
        if paths.CALL_BEGINS not in lines:
            return None
        if ended["rc"] == 0:
            return json.loads(lines[-1])
        return {"msg": "the call failed:", "module_stderr": ended["stderr"]}

    def _through_module(self, name: str, request: FreeForm) -> FreeForm:
        secrets = request.pop("secrets", None)
        arguments = {"call": name, "request": json.dumps(request)}
        if secrets:
            arguments["secrets"] = json.dumps(secrets)
        # Every supported system has it, and discovery would cost a round trip in each task.
        for scope in (self.task_vars, *self.task_vars.get("ansible_delegated_vars", {}).values()):
            scope.setdefault("ansible_python_interpreter", "/usr/bin/python3")
        return self._execute_module("sparkfleet.kit.host", arguments, task_vars=self.task_vars)

    def _send(self, name: str, request: FreeForm) -> str:
        try:
            result = self._through_program(name, request) or self._through_module(name, request)
        except AnsibleError as error:
            trouble = classify(str(error), of_connection=isinstance(error, AnsibleConnectionFailure))
            raise CallFailed(trouble, str(error)) from None
        if "reply" in result:
            return str(result["reply"])
        output = " ".join(f"{result.get('module_stdout') or ''} {result.get('module_stderr') or ''}".split())
        # The module's own refusals have no such output, and are nothing to classify.
        trouble = classify(output, of_connection=False) if output else Trouble.OTHER
        raise CallFailed(trouble, f"{result.get('msg', 'the call failed')} {output[-300:]}".strip())

    def own_plan(self) -> HostPlan:
        """Plan this host again from its variables, because its secrets are kept nowhere else."""
        fleet, reported_before = self.state.fleet, Findings()
        folder = Path(fleet["folder"])
        given = variables.collect(self.task_vars, self._loader, reported_before)
        detected = hardware.detect(self.state.facts[self.host]["pci"])[0]
        uses_pinned_recipes = fleet["mode"] in (*DEPLOYING, Mode.TUNE) and Pin.RECIPES not in fleet["upgrade"]
        catalog = Catalog(folder, lockfile.load(folder) if uses_pinned_recipes else lockfile.Lock())
        host = plan_host(self.host, given, detected, catalog, reported_before)
        if described := self.state.network.get():
            host.place.tunnels = described[self.host]["tunnels"]
        return host
