"""A host's turn in a rollout: lets it begin, records that it failed, or says what every callback must show."""

from ..module_utils.contract.legacy import Doc
from ..plugin_utils.action_base import KitAction, Refused, display
from ..plugin_utils.runs import rollout


class ActionModule(KitAction):
    _requires_connection = False

    def act(self, args: Doc) -> Doc:
        if "say" in args:
            self.say(f"{self.host}: {args['say']}")
            return {}
        if "failure" in args:
            self.state.fail(self.host, args["failure"])
            return {}
        gate = rollout.Gate(self.state, self.host, args["phase"])
        # A dry run mends no replica before it comes to this one.
        if not self.dry and (refusal := gate.refusal()) and not self.own_plan().settings.allow_outage:
            raise Refused(refusal)
        for model in gate.outages():
            display.display(
                f"{self.host}: {model} has no other replica, and is out of service while it restarts.", color="yellow"
            )
        return {}
