"""Starts a job on a host and follows it, showing its progress."""

import os
import secrets
import time

from ..module_utils.contract.legacy import Doc
from ..plugin_utils.action_base import KitAction, Lost, Refused
from ..plugin_utils.runs import requests, work
from ..plugin_utils.runs.state import MEASURING

POLL_SECONDS = 5
RECONNECTS = 4
# These jobs change what a host serves, so they end with a fresh look at it.
SURVEYING = {"switch", "stop", "start", "verify", "unhold", "clear"}


class ActionModule(KitAction):
    def follow(self, name: str) -> Doc:
        fleet = self.state.fleet
        request, hidden = requests.build(name, self.own_plan(), self.state)
        poll = {"id": secrets.token_hex(6), "wait": POLL_SECONDS, "survey": name in SURVEYING}
        poll |= {"owner": fleet["owner"], "seconds": fleet["lock_minutes"] * 60}
        start, shown, losses = {"name": name, "request": request}, "", 0
        playbook = os.getppid()
        while True:
            if os.getppid() != playbook:
                # Ansible's workers outlive a playbook that is killed, and the host would think it still there.
                raise Lost("the run was killed.")
            try:
                reply, losses = self.call("job", poll | start, hidden if start else None), 0
            except Lost as error:
                if (losses := losses + 1) > RECONNECTS:
                    raise Lost(f"{error} Whatever it had begun, it finishes or undoes by itself.") from None
                time.sleep(2)
                continue
            start = {}
            if "result" in reply:
                return reply
            if reply["progress"] != shown:
                self.say(f"{self.host}: {(shown := reply['progress'])}")

    def diff(self, own: Doc) -> Doc:
        before = [server["release"] for server in self.state.get("survey", self.host)["servers"].values()]
        return (
            {"diff": {"before": work.describe(before), "after": work.describe(own["releases"])}}
            if self._task.diff
            else {}
        )

    def act(self, args: Doc) -> Doc:
        name, own = args["name"], self.state.get("work", self.host)
        shown = self.diff(own) if name == "switch" else {}
        if self.dry:
            return {"changed": name not in ("rehearse", "prove_gpu", "prove_link", "verify"), **shown}
        try:
            reply = self.follow(name)
        except Refused as error:
            if name in SURVEYING:
                self.state.put("survey", self.host, {"lost": str(error)})
            raise
        result = reply["result"]
        if name in SURVEYING:
            self.keep_survey(reply)
        self.state.note(self.host, *result.get("notes", []))
        if "error" in result:
            message = requests.explain(result, own)
            if result.get("quarantined") or result.get("refused"):
                self.state.fail(self.host, message, final=True)
            raise Refused(message)
        if name in MEASURING:
            self.state.put("result", self.host, result)
        if name == "switch":
            self.state.put("switched", self.host, {"done": True})
        return {"changed": result["changed"] or (name == "switch" and "enabled" in own["changes"].values()), **shown}
