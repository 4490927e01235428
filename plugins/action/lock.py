"""Takes and gives back the rollout lock on a host."""

from ..module_utils.contract.legacy import Doc
from ..plugin_utils.action_base import KitAction, Refused
from ..plugin_utils.runs import owner


class ActionModule(KitAction):
    def take(self) -> None:
        fleet = self.state.fleet
        request = {"owner": fleet["owner"], "seconds": fleet["lock_minutes"] * 60}
        reply = self.call("survey" if self.dry else "lock", request)
        if reply.get("holder") and owner.has_died(reply["holder"]):
            reply = self.call("lock", {**request, "abandoned": reply["holder"]["run"]})
        if holder := reply.get("holder"):
            self.state.put("unlocked", self.target, {})
            self.state.fail(
                self.host,
                f"another rollout holds the lock on {self.target}: {holder['by']}, since {holder['at']}. "
                f"Wait for it. If it has died, the lock expires in {holder['minutes_left']} minutes, "
                "or `sparkfleet unlock` frees it now.",
            )
            return
        self.keep_survey(reply)
        if not self.dry:
            self.state.put("locked", self.target, {"run": fleet["owner"]["run"]})

    def act(self, args: Doc) -> Doc:
        """Never fails the task, so that the run goes on to unlock the other hosts and to report."""
        try:
            if args["state"] == "held" and not self.state.halted:
                self.take()
            elif args["state"] == "released" and (held := self.state.get("locked", self.target)):
                self.call("unlock", held)
        except Refused as error:
            if args["state"] == "held":
                self.state.put("survey", self.target, {"lost": str(error)})
                if self.target == self.host:
                    self.state.put("unlocked", self.target, {})
                    self.state.fail(self.host, str(error))
        return {}
