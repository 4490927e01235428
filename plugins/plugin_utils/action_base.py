"""What the kit's action plugins share."""

import json
from abc import abstractmethod
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.contract.legacy import Doc
from . import ansible_private
from .findings import BadInput, Findings
from .planning import hardware, lockfile, variables
from .planning.catalog import Catalog
from .planning.fleet import HostPlan, plan_host
from .runs.state import Run
from .tables import printable

display = Display()


class Refused(Exception):
    """The task fails with this text."""


class Lost(Refused):
    """The host does not answer."""


class KitAction(ActionBase):
    _supports_check_mode = True

    @abstractmethod
    def act(self, args: Doc) -> Doc: ...

    def run(self, tmp: None = None, task_vars: Doc | None = None) -> Doc:
        super().run(tmp, task_vars)
        self.task_vars: Doc = task_vars or {}
        self.host: str = str(self.task_vars["inventory_hostname"])
        self.state = Run()
        try:
            return {"changed": False, **self.act(variables.plain(self._task.args))}
        except (Refused, BadInput) as error:
            return {"failed": True, "msg": printable(str(error))}
        finally:
            ansible_private.remove_remote_folder(self)

    @property
    def dry(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def target(self) -> str:
        """The host that the task talks to."""
        return str(self._task.delegate_to or self.host)

    def say(self, text: str) -> None:
        display.display(printable(text))

    def call(self, name: str, request: Doc, secrets: Doc | None = None) -> Doc:
        arguments = {"call": name, "request": json.dumps(request)}
        if secrets:
            arguments["secrets"] = json.dumps(secrets)
        # Every supported system has it, and discovery would cost a round trip in each task.
        for scope in (self.task_vars, *self.task_vars.get("ansible_delegated_vars", {}).values()):
            scope.setdefault("ansible_python_interpreter", "/usr/bin/python3")
        try:
            result: dict[str, Any] = self._execute_module("sparkfleet.kit.host", arguments, task_vars=self.task_vars)
        except AnsibleConnectionFailure as error:
            raise Lost(f"it cannot be reached: {' '.join(str(error).split()).rstrip('.')}.") from None
        if "reply" in result:
            return json.loads(result["reply"])
        output = " ".join(str(result.get("module_stderr") or result.get("module_stdout") or "").split())[-300:]
        raise Refused(f"{result.get('msg', 'the call failed')} {output}".strip())

    def keep_survey(self, reply: Doc, stamp: str = "") -> None:
        self.state.put("survey", self.target, {"state": reply["state"], "servers": reply["servers"], "stamp": stamp})

    def own_plan(self) -> HostPlan:
        """Planned again from this host's variables, because its secrets are kept nowhere else."""
        findings, folder = Findings(), Path(self.state.fleet["folder"])
        given = variables.collect(self.task_vars, self._loader, findings)
        detected = hardware.detect(self.state.get("facts", self.host)["pci"])[0]
        fresh = (
            self.state.fleet["mode"] not in ("deploy", "upgrade", "tune") or "recipes" in self.state.fleet["upgrade"]
        )
        catalog = Catalog(folder, lockfile.Lock() if fresh else lockfile.load(folder))
        host = plan_host(self.host, given, detected, catalog, findings)
        host.place.tunnels = self.state.get("network", "fleet").get(self.host, {}).get("tunnels", {})
        return host
