"""Makes one short call to a host, and prints any text that comes back."""

from ..module_utils.contract.operations import CALLS
from ..module_utils.contract.words import FreeForm
from ..plugin_utils.action_base import KitAction, TaskResult
from ..plugin_utils.runs import readings
from ..plugin_utils.runs.terms import known


class ActionModule(KitAction):
    def act(self, args: FreeForm) -> TaskResult:
        operation = CALLS[known(args.get("name"), CALLS, "name")]
        if self.dry and operation.changes:
            return {"changed": True}
        reply = self.call(operation, args.get("request", {}))
        self.warn(*reply.get("warnings", []))
        if "texts" in reply:
            self.say(readings.titled(self.host, reply))
        return {"changed": reply.get("changed", False)}
