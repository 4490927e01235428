"""Takes and gives back the rollout lock on a host.

It never fails the task, so that the run goes on to unlock the other hosts and to report.
"""

from ..module_utils.contract import operations
from ..module_utils.contract.calls import LockReply, LockRequest, Nothing, UnlockRequest
from ..module_utils.contract.words import FreeForm
from ..plugin_utils import ansible_private
from ..plugin_utils.action_base import KitAction, TaskResult
from ..plugin_utils.runs import keeper, outcome, owner
from ..plugin_utils.runs.terms import known
from ..plugin_utils.runs.trouble import CallFailed


class ActionModule(KitAction):
    def ask_for_lock(self) -> LockReply:
        """Ask for the lock, and take it over if a dead run on this machine has it. A dry run only looks."""
        if self.dry:
            return LockReply(holder=None, survey=self.call(operations.SURVEY, Nothing()))
        lease = owner.lease(self.state.fleet, self.target)
        reply = self.call(operations.LOCK, LockRequest(**lease, abandoned=""))
        if (holder := reply["holder"]) and owner.has_died(holder):
            reply = self.call(operations.LOCK, LockRequest(**lease, abandoned=holder["run"]))
            if not reply["holder"]:
                self.state.note(self.target, f"took over the lock of the run of {holder['at']}, which had died")
        return reply

    def keep(self) -> None:
        """Have the lock renewed in the background."""
        lease = owner.lease(self.state.fleet, self.target)

        def renew() -> bool:
            try:
                return self.call(operations.RENEW, lease)["held"]
            finally:
                ansible_private.remove_remote_folder(self)

        self.state.locked[self.target] = True
        outcome.tell_locked(self.target, lease["owner"]["run"])
        # First, or the keeper would take this task's folder on the host for its own.
        ansible_private.remove_remote_folder(self)
        keeper.start(self.state, self.target, lease["seconds"], renew)

    def deny(self, why: str) -> None:
        self.state.lock_denied[self.target] = True
        self.state.fail(self.host, why)

    def take(self) -> None:
        try:
            reply = self.ask_for_lock()
        except CallFailed as error:
            self.state.lose(self.target, str(error), error.trouble)
            if self.target == self.host:
                self.deny(str(error))
            else:
                self.warn(f"this replica outside the limit could not be locked, and counts as down: {error}")
            return
        if holder := reply["holder"]:
            self.deny(
                f"another rollout holds the lock on {self.target}: {holder['by']}, since {holder['at']}. "
                f"Wait for it. If it has died, the lock expires in {holder['minutes_left']} minutes, "
                "or `sparkfleet unlock` frees it now."
            )
            return
        self.state.see(self.target, reply["survey"])
        if not self.dry:
            self.keep()

    def give_back(self) -> None:
        with keeper.alone(self.state, self.target):
            self.state.locked.discard(self.target)
        try:
            self.call(operations.UNLOCK, UnlockRequest(run=self.state.fleet["owner"]["run"]))
        except CallFailed as error:
            self.warn(f"{keeper.LEFT_BEHIND} The cause: {error}")

    def act(self, args: FreeForm) -> TaskResult:
        if known(args.get("state"), ("held", "released"), "state") == "released":
            if self.target in self.state.locked:
                self.give_back()
        elif not self.state.halted:
            self.take()
        return {}
