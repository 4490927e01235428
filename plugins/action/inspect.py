"""Looks at a host: wholly, only at its servers, or again to confirm that preparing it worked."""

from pathlib import Path

from ansible.errors import AnsibleError

from ..module_utils.contract import operations
from ..module_utils.contract.calls import Nothing
from ..module_utils.contract.words import FreeForm
from ..plugin_utils.action_base import KitAction, Refused, TaskResult
from ..plugin_utils.findings import Findings
from ..plugin_utils.prepare import roles
from ..plugin_utils.runs import work
from ..plugin_utils.runs.terms import Phase
from ..plugin_utils.runs.trouble import CallFailed, Trouble, is_sudo_rs
from ..plugin_utils.runs.turn import Turn


class ActionModule(KitAction):
    def has_sudo_rs(self) -> bool:
        try:
            return is_sudo_rs(self._low_level_execute_command("sudo --version", sudoable=False)["stdout"])
        except AnsibleError:
            return False  # it does not answer after all, which is what the caller then reports

    def inspect(self) -> None:
        """Keep the host's facts, or why there are none. The plan reports that, with whatever else is wrong."""
        try:
            facts = self.call(operations.INSPECT, self.state.inspections[self.host])
        except CallFailed as error:
            awaited_prompt = error.trouble == Trouble.NO_SUDO_PROMPT and self.get_become_option("become_pass")
            failure = CallFailed(Trouble.SUDO_RS) if awaited_prompt and self.has_sudo_rs() else error
            self.state.lose(self.host, f"{str(failure).rstrip('.')}.", failure.trouble)
            return
        self.state.facts[self.host] = facts
        self.state.access[self.host] = facts["access"]
        self.state.see(self.host, facts)

    def confirm(self, names: list[str]) -> None:
        """Fail unless these roles now have nothing left to do."""
        facts, findings = self.call(operations.INSPECT, self.state.inspections[self.host]), Findings()
        self.state.access[self.host] = facts["access"]
        folder = Path(self.state.fleet["folder"])
        here = work.situation(self.own_plan(), facts, folder, findings, self.state.network.read())
        here.cuda = work.newest_cuda(self.state.work[self.host]["releases"])
        remaining = roles.decide(here, names)
        if findings.failed:
            raise Refused(" ".join(item.message for item in findings.items if item.level == "error"))
        if remaining:
            raise Refused(
                f"{', '.join(remaining)} is still not right after its role ran. `sparkfleet doctor` shows its state."
            )
        self.state.prepared[self.host] = True

    def witness(self, phase: Phase) -> None:
        """Ask the target how its servers are, unless another witness has already vouched for them."""
        turn = Turn(self.state, self.host, phase)
        if turn.exposed():
            self.survey(turn.name)

    def survey(self, turn: str = "") -> None:
        try:
            self.state.see(self.target, self.call(operations.SURVEY, Nothing()), turn)
        except CallFailed as error:
            self.state.lose(self.target, str(error), error.trouble)
            self.warn(f"it could not be asked whether it is serving, so it counts as down: {error}")

    def act(self, args: FreeForm) -> TaskResult:
        if "witness" in args:
            self.witness(Phase(args["witness"]))
        elif args.get("survey"):
            self.survey()
        elif "confirm" not in args:
            self.inspect()
        elif not self.dry:
            self.confirm(args["confirm"])
        return {}
