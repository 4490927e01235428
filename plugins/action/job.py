"""Starts a job on a host and follows it, showing its progress."""

import os
import secrets
import time
from typing import Any, cast

from ..module_utils.contract import operations
from ..module_utils.contract.calls import Poll, PollReply
from ..module_utils.contract.fetching import MakeResult
from ..module_utils.contract.jobs import JobResult
from ..module_utils.contract.operations import JOBS, Job
from ..module_utils.contract.words import FreeForm
from ..plugin_utils.action_base import Diff, KitAction, Refused, TaskResult
from ..plugin_utils.runs import failures, maintenance, owner, ranks, requests, work
from ..plugin_utils.runs.terms import MAINTAINING, Verb, known
from ..plugin_utils.runs.trouble import OF_CONNECTION, CallFailed

POLL_SECONDS = 5
RECONNECTS = 4
RECONNECT_SECONDS = 2


class ActionModule(KitAction):
    def poll(self, poll: Poll) -> PollReply:
        """Ask once how the job is doing, and try again if the connection fails."""
        losses = 0
        while True:
            if os.getppid() != self.playbook:
                # Ansible's workers outlive a playbook that is killed, and the host would think it still there.
                raise Refused("the run was killed.")
            try:
                return self.call(operations.POLL, poll)
            except CallFailed as error:
                if error.trouble not in OF_CONNECTION:
                    raise
                losses += 1
                if losses > RECONNECTS:
                    aftermath = "Whatever it had begun, it finishes or undoes by itself."
                    raise CallFailed(error.trouble, error.text, aftermath) from None
                self.say(f"{self.host}: the connection was lost; trying again")
                time.sleep(RECONNECT_SECONDS)

    def follow(self, job: Job[Any, Any]) -> PollReply:
        """Start a job, and return the reply that has its result."""
        self.playbook = os.getppid()
        request = dict(requests.build(job, self.own_plan(), self.state))
        hidden = request.pop("secrets", {})
        lease = owner.lease(self.state.fleet, self.host)
        poll: Poll = {**lease, "id": secrets.token_hex(6), "name": job.name, "wait": POLL_SECONDS}
        reply, shown = self.poll({**poll, "request": request, "secrets": hidden}), ""
        while "result" not in reply:
            if reply["progress"] != shown:
                shown = reply["progress"]
                self.say(f"{self.host}: {shown}")
            reply = self.poll(poll)
        return reply

    def perform(self, job: Job[Any, Any]) -> JobResult:
        """Run a job, keep all that it tells, and fail the task if it failed."""
        try:
            reply = self.follow(job)
        except CallFailed as error:
            if job.surveys:
                self.state.lose(self.host, str(error), error.trouble)
            raise
        if "survey" in reply:
            self.state.see(self.host, reply["survey"])
        result = reply["result"]
        self.state.note(self.host, *result.get("notes", []))
        self.warn(*result.get("warnings", []))
        if "error" in result:
            message = failures.explain(result, self.state.work[self.host])
            if result.get("quarantined") or result.get("refused"):
                self.state.fail(self.host, message, final=True)
            raise Refused(message)
        if job.name == self.state.fleet["mode"]:
            self.state.results[self.host] = result
        if job == operations.MAKE:
            self.state.made[self.host] = (self.state.made.get(self.host) or {}) | cast(MakeResult, result)["made"]
        return result

    def switch(self) -> TaskResult:
        own, outcome = self.state.work[self.host], TaskResult(changed=True)
        if self.shows_diff:
            before = [server["release"] for server in self.state.servers(self.host).values()]
            outcome["diff"] = Diff(before=work.describe(before), after=work.describe(own["releases"]))
        if dropped := ranks.dropped_partners(self.state, self.host):
            raise Refused(f"it was left alone, because it shares a model with {', '.join(dropped)}, which failed.")
        if not self.dry:
            result = self.perform(operations.SWITCH)
            self.state.switched[self.host] = True
            outcome["changed"] = result["changed"] or Verb.ENABLED in own["changes"].values()
        return outcome

    def maintain(self, job: Job[Any, Any]) -> TaskResult:
        """Take one step of a reboot or an update. Hosts that share a model stop at each other's failure."""
        is_retreating = self.host in self.state.failures
        failed = sorted(name for name in maintenance.partners(self.state, self.host) if name in self.state.failures)
        if failed and not is_retreating:
            raise Refused(f"it went no further, because it shares a model with {', '.join(failed)}, which failed.")
        try:
            result = self.perform(job)
        except (Refused, CallFailed) as error:
            if is_retreating:
                self.warn(f"it could not be brought back into service: {error}")
            # Now and not in the rescue, which comes only after its partners have gone on.
            self.state.fail(self.host, str(error))
            raise
        maintenance.record(self.state, self.host, job, result)
        return {"changed": result["changed"]}

    def act(self, args: FreeForm) -> TaskResult:
        job = JOBS[known(args.get("name"), JOBS, "name")]
        if job == operations.SWITCH:
            return self.switch()
        if self.state.fleet["mode"] in MAINTAINING and not self.dry:
            return self.maintain(job)
        return {"changed": job.changes if self.dry else self.perform(job)["changed"]}
