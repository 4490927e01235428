"""A host's turn in a rollout: lets it begin, marks its hooks, and records its failure."""

from ..module_utils.contract.words import FreeForm
from ..plugin_utils.action_base import KitAction, Refused, TaskResult
from ..plugin_utils.planning.hooks import Hook
from ..plugin_utils.runs import hooks, maintenance
from ..plugin_utils.runs.terms import Mode, Phase, known
from ..plugin_utils.runs.turn import STOPPED_IN, Turn


class ActionModule(KitAction):
    _requires_connection = False

    def begin(self, phase: Phase) -> None:
        """Refuse the turn if it would take down a model's last healthy replica."""
        turn = Turn(self.state, self.host, phase)
        # A dry run mends no replica before it comes to this one.
        if not self.dry and (danger := turn.danger()):
            if not self.own_plan().settings.allow_outage:
                refusal = (
                    f"{danger}, so it was left alone. Mend that first, or run with -e sparkfleet_allow_outage=true."
                )
                # Now and not in the rescue, which comes only after its partners have begun to switch.
                self.state.fail(self.host, refusal)
                raise Refused(refusal)
            self.warn(f"{danger}. It goes ahead, as sparkfleet_allow_outage allows.")
        for model in turn.outages():
            self.say(f"{self.host}: {model} has no other replica, and is out of service while it restarts.", "yellow")
        reboots = phase == Phase.MAINTAIN and self.state.fleet["mode"] != Mode.RESTART
        if reboots and maintenance.is_entrance(self.state, self.host):
            self.say(f"{self.host}: clients that connect to this host get no answer while it reboots.", "yellow")

    def mark(self, hook: str) -> None:
        if hook:
            self.state.open_hooks[self.host] = known(hook, Hook, "hook")
        else:
            self.state.open_hooks.discard(self.host)

    def record_rescue(self) -> None:
        """Record the failure for which the task's rescue runs."""
        task, result = self.task_vars["ansible_failed_task"], self.task_vars["ansible_failed_result"]
        hook = self.state.open_hooks.get(self.host)
        if not hook:
            self.state.fail(self.host, hooks.message_of(result))
        elif hook == Hook.ON_FAILURE:
            self.warn(hooks.explain(Hook(hook), task, result))
        else:
            self.state.failed_hooks[self.host] = hook
            self.state.fail(self.host, hooks.explain(Hook(hook), task, result))
        self.mark("")

    def act(self, args: FreeForm) -> TaskResult:
        if "say" in args:
            self.say(f"{self.host}: {args['say']}")
        elif "warn" in args:
            self.warn(*filter(None, [args["warn"]]))
        elif "hook" in args:
            self.mark(args["hook"])
        elif args.get("rescued"):
            self.record_rescue()
        elif "failure" in args:
            self.state.fail(self.host, args["failure"])
        else:
            self.begin(Phase(known(args.get("phase"), STOPPED_IN, "phase")))
        return {}
