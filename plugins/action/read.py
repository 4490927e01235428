"""Reads each host's history, logs, usage or answers, and then shows them together."""

import os
import time
from typing import cast

from ..module_utils.contract import operations
from ..module_utils.contract.reading import LogsRequest, Reading
from ..module_utils.contract.words import FreeForm
from ..plugin_utils.action_base import KitAction, Refused, TaskResult
from ..plugin_utils.findings import BadInput
from ..plugin_utils.runs import outcome, readings, usage
from ..plugin_utils.runs.outcome import Outcome
from ..plugin_utils.runs.terms import known
from ..plugin_utils.runs.trouble import CallFailed

READINGS = {
    each.name: each
    for each in (operations.HISTORY, operations.LOGS, operations.ASK, operations.SUMMARY, operations.USAGE)
}
FOLLOW_SECONDS = 1


class ActionModule(KitAction):
    def read(self, name: str, request: FreeForm) -> None:
        """Keep the host's reading, or why there is none."""
        self.state.readings.discard(self.host)
        self.state.missed.discard(self.host)
        try:
            request["since"] = readings.since(str(request.get("since", "")))
            self.state.readings[self.host] = self.call(operations.CALLS[name], request)
        except CallFailed as error:
            self.state.missed[self.host] = str(error)
        except BadInput:
            pass  # `show` reports it, once for all hosts

    def show(self, name: str, request: FreeForm) -> None:
        hosts = [str(host) for host in self.task_vars["ansible_play_hosts"]]
        found = {host: reading for host in hosts if (reading := self.state.readings.get(host))}
        errors = "\n".join(f"error: {host}: {why}" for host in hosts if (why := self.state.missed.get(host)))
        try:
            readings.since(str(request.get("since", "")))
            readings.require_model("" if errors else request.get("model", ""), found)
        except BadInput as error:
            outcome.tell(Outcome(errors=f"error: {error}", bad_input=True))
            raise Refused(f"error: {error}") from None
        if name == operations.HISTORY.name:
            entries = readings.in_time_order(found)
            document: FreeForm = {"entries": entries}
            self.say(readings.history_text(entries))
        elif name == operations.USAGE.name:
            document = usage.document(found)
            self.say(usage.text(found, by_day=bool(request["days"])))
        elif name == operations.SUMMARY.name:
            document = {"hosts": {host: reading["summary"] for host, reading in found.items()}}
        else:
            document = {"hosts": {host: reading["texts"] for host, reading in found.items()}}
            self.say("\n".join(readings.titled(host, reading) for host, reading in found.items()))
        outcome.tell(Outcome(document=document, errors=errors))
        if errors and not (request.get("follow") and found):
            raise Refused(errors)
        if errors:
            self.say(errors, "red")

    def follow(self, request: LogsRequest, first: Reading) -> None:
        """Print the lines that the host's journal gains, until the run is ended."""
        playbook, request["cursors"], is_lost = os.getppid(), first["cursors"], False
        while os.getppid() == playbook:
            time.sleep(FOLLOW_SECONDS)
            try:
                reading = self.call(operations.LOGS, request)
            except CallFailed as error:
                if not is_lost:
                    self.say(f"{self.host}: {error} Still trying.", "yellow")
                is_lost = True
                continue
            request["cursors"], is_lost = reading["cursors"], False
            for title, text in reading["texts"].items():
                if text:
                    self.say("\n".join(f"{self.host}, {title}: {line}" for line in text.splitlines()))

    def act(self, args: FreeForm) -> TaskResult:
        name, request = known(args.get("name"), READINGS, "name"), args.get("request", {})
        step = known(args.get("step"), ("read", "show", "follow"), "step")
        if step == "read":
            self.read(name, request)
        elif step == "show":
            self.show(name, request)
        elif first := self.state.readings.get(self.host):
            self.follow(cast(LogsRequest, {**request, "since": readings.since(str(request.get("since", "")))}), first)
        return {}
