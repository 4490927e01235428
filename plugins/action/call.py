"""Makes one short call to a host, and prints any text that comes back."""

import textwrap

from ..module_utils.contract.operations import CALLS
from ..module_utils.contract.words import FreeForm
from ..plugin_utils.action_base import KitAction, TaskResult
from ..plugin_utils.runs.terms import known


class ActionModule(KitAction):
    def act(self, args: FreeForm) -> TaskResult:
        operation = CALLS[known(args.get("name"), CALLS, "name")]
        if self.dry and operation.changes:
            return {"changed": True}
        reply = self.call(operation, args.get("request", {}))
        self.warn(*reply.get("warnings", []))
        if "texts" in reply:
            blocks = [f"{self.host}, {title}:\n{textwrap.indent(text, '  ')}" for title, text in reply["texts"].items()]
            self.say("\n".join(blocks) or f"{self.host}: nothing to show")
        return {"changed": reply.get("changed", False)}
