"""Looks at a host: wholly, only at its servers, or again to confirm that preparing it worked."""

import re
from pathlib import Path

from ansible.errors import AnsibleError

from ..module_utils.contract.legacy import Doc
from ..plugin_utils.action_base import KitAction, Lost, Refused
from ..plugin_utils.findings import Findings
from ..plugin_utils.prepare import roles
from ..plugin_utils.prepare.common import version
from ..plugin_utils.runs import rollout, work


def is_silent(error: Exception) -> bool:
    """A host that refuses our login, or has another host key, is not switched off."""
    return isinstance(error, Lost) and not re.search("Permission denied|Host key|authenticat", str(error))


class ActionModule(KitAction):
    def confirm(self, names: list[str]) -> Doc:
        facts, findings = self.call("inspect", self.state.get("request", self.host)), Findings()
        self.state.put("access", self.host, facts["access"])
        folder, fleet = Path(self.state.fleet["folder"]), self.state.get("network", "fleet")
        here = work.situation(self.own_plan(), facts, folder, findings, fleet)
        here.cuda = max(
            (each["image"]["cuda"] for each in self.state.get("work", self.host)["releases"]), key=version, default=""
        )
        remaining = roles.decide(here, names)
        if findings.failed:
            raise Refused(" ".join(item.message for item in findings.items if item.level == "error"))
        if remaining:
            raise Refused(
                f"{', '.join(remaining)} is still not right after its role ran. `sparkfleet doctor` shows its state."
            )
        self.state.put("prepared", self.host, {"done": True})
        return {}

    def witness(self, phase: str) -> Doc:
        gate = rollout.Gate(self.state, self.host, phase)
        if gate.exposed():
            try:
                self.keep_survey(self.call("survey", {}), gate.stamp)
            except Refused as error:
                self.state.put("survey", self.target, {"lost": str(error)})
        return {}

    def act(self, args: Doc) -> Doc:
        if "confirm" in args:
            return {} if self.dry else self.confirm(args["confirm"])
        if "witness" in args:
            return self.witness(args["witness"])
        try:
            facts = self.call("inspect", self.state.get("request", self.host))
        except (Refused, AnsibleError) as error:
            # The plan reports it, together with whatever else is wrong.
            why = f"{str(error).rstrip('.')}."
            if "sudo" in why and "password" in why:
                why = "sudo wants its password there. Add -K to give the sudo password."
            facts = {"lost": why, "unreachable": is_silent(error)}
            self.state.put("survey", self.host, facts)
        else:
            self.keep_survey(facts)
            self.state.put("access", self.host, facts["access"])
        self.state.put("facts", self.host, facts)
        return {}
