"""The steps of a run that concern the whole fleet. Each runs once, on the controller."""

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ansible.errors import AnsibleError

from ..module_utils.contract.words import FreeForm
from ..plugin_utils import ansible_private
from ..plugin_utils.action_base import KitAction, Refused, TaskResult
from ..plugin_utils.ansible_private import Inventory
from ..plugin_utils.findings import BadInput, Findings
from ..plugin_utils.planning import lockfile, schema, variables
from ..plugin_utils.prepare import agent
from ..plugin_utils.runs import hooks, maintenance, outcome, owner, planner, rollout
from ..plugin_utils.runs.outcome import Outcome
from ..plugin_utils.runs.terms import BY_INVENTORY, DEPLOYING, MAINTAINING, MEASURING, Mode, Phase, known
from ..plugin_utils.runs.waves import Schedule

if TYPE_CHECKING:
    from ..plugin_utils.runs.measurements import Conclusion

# Ansible's own process, which imports this before it forks a worker for the task.
_PLAYBOOK_PID = os.getpid()
# Built here once, or every worker would build them again.
for _model in (schema.Settings, schema.Entry, schema.Recipe, lockfile.Lock):
    _model.model_rebuild()
agent.version()
# All that is imported by now lives to the end. Or each worker, and Python's exit, would search it for garbage.
gc.freeze()


class ActionModule(KitAction):
    _requires_connection = False

    @property
    def inventory(self) -> Inventory:
        return Inventory.of_task(self._task, self._loader)

    @property
    def tags(self) -> planner.Tags:
        own = [tag for tag in self._task.tags if tag != "plan"]
        return planner.Tags(self.task_vars["ansible_run_tags"], self.task_vars["ansible_skip_tags"], own)

    def fleet_variables(self, findings: Findings) -> planner.Variables:
        """Read the variables of every host, also outside --limit."""
        return {
            name: variables.collect(given, self._loader, findings.about(name))
            for name, given in self.inventory.variables(self._task)
        }

    def conclude(self, findings: Findings, bad_input: bool = False) -> None:
        """Show the findings, and end the run if one is an error."""
        errors = Findings([item for item in findings.items if item.level == "error"]).text()
        listed = outcome.listed(findings)
        outcome.tell(Outcome(findings=listed, errors=errors, final=bool(findings.final), bad_input=bad_input))
        if findings.items:
            self.say(findings.text(), "red" if findings.failed else "yellow")
        if findings.failed:
            raise Refused("nothing was changed: see the errors above.")

    def check_hook(self, path: Path) -> None:
        try:
            tasks = self._loader.load_from_file(str(path), trusted_as_template=True)
        except AnsibleError as error:
            raise BadInput(f"{path} cannot be read: {' '.join(str(error).split())}") from None
        hooks.check_tasks(tasks, path, lambda task: ansible_private.task_trouble(task, self._task))

    def check(self, args: FreeForm) -> None:
        """Check the playbook's arguments and the inventory, before any host is contacted."""
        findings, refusals = Findings(), Findings()
        self.state.reset()
        given = self.fleet_variables(findings)
        hosts = [str(name) for name in self.task_vars["ansible_play_batch"] if name in given]
        sources = [str(source) for source in self.task_vars["ansible_inventory_sources"]]
        folder = variables.locate(self.inventory, sources, findings)
        try:
            fleet = planner.read_arguments(args, hosts, folder, owner.identify(_PLAYBOOK_PID), self.tags)
            planner.check(self.state, fleet, given, findings, self.check_hook)
        except BadInput as error:
            refusals.error(str(error))
            return self.conclude(refusals, bad_input=True)
        # Warnings wait for the second plan, which knows the hardware.
        if findings.failed and (fleet["mode"] in BY_INVENTORY or not hosts):
            self.conclude(findings, bad_input=True)

    def decide(self) -> None:
        """Do what the mode asks, now that the hosts are inspected."""
        mode = self.state.fleet["mode"]
        if mode == Mode.DOCTOR:
            self.doctor()
        elif mode in (Mode.STATUS, Mode.PREVIEW):
            self.status()
        elif mode == Mode.CONTROLLER:
            self.controller()
        else:
            findings = Findings()
            given = self.fleet_variables(findings) if mode in (*DEPLOYING, *MAINTAINING) else {}
            planner.decide(self.state, given, findings, self.dry)
            self.conclude(findings)

    def doctor(self) -> None:
        from ..plugin_utils.runs import doctor

        findings, facts = Findings(), self.state.facts.all()
        plan = planner.replan(self.state, self.fleet_variables(findings), facts, findings)
        found = doctor.examine(plan, facts, self.state.losses.all(), findings)
        outcome.tell(Outcome(document=doctor.document(found, findings)))
        self.say(doctor.render(found, findings))
        if findings.failed or found.has_faults:
            raise Refused("the fleet has errors: see above.")

    def status(self) -> None:
        from ..plugin_utils.runs import status, status_view

        findings = Findings()
        plan = planner.look(self.state, self.fleet_variables(findings), findings)
        document = status.examine(self.state, plan, findings)
        listed = outcome.listed(findings)
        told = Outcome(ok=document["ok"], hosts=document["hosts"], findings=listed, folder=str(plan.folder))
        if self.state.fleet["mode"] == Mode.PREVIEW:
            told["order"] = str(rollout.schedule_switch(self.state))
        outcome.tell(told)
        self.say("\n\n".join(filter(None, [status_view.render(document), status_view.wrapped(findings.text())])))
        if not document["ok"] and self.state.fleet["mode"] == Mode.STATUS:
            raise Refused("the fleet is not as the inventory wants it.")

    def controller(self) -> None:
        from ..plugin_utils.gitops import setup

        findings = Findings()
        facts = planner.inspected(self.state, findings, strict=True)
        plan = planner.replan(self.state, self.fleet_variables(findings), facts, findings)
        setup.decide(self.state, plan, facts, findings)
        self.conclude(findings)

    def record_failures(self, findings: Findings) -> None:
        """Stop a run that has begun, without raising, so that its unlock and its report still follow."""
        for finding in findings.items:
            self.state.fail(finding.host or self.host, f"{finding.model}: {finding.message}", final=True)

    def order(self) -> None:
        findings = Findings()
        rollout.plan_waves(self.state, findings)
        self.record_failures(findings)
        self.show_order(Phase.SWITCH)

    def adopt(self) -> None:
        findings = Findings()
        planner.adopt_images(self.state, self.fleet_variables(Findings()), findings)
        self.record_failures(findings)

    def order_maintenance(self) -> None:
        maintenance.order(self.state)
        self.show_order(Phase.MAINTAIN)

    def show_order(self, phase: Phase) -> None:
        if line := str(Schedule(rollout.batches(self.state, phase), self.state.order.read()["canaries"])):
            self.say(line)

    def measured(self) -> "Conclusion":
        """Make the report of bench, tune or selftest, which go by the hosts whatever is wrong with the inventory."""
        from ..plugin_utils.runs import measurements

        facts = self.state.facts.all()
        plan = planner.replan(self.state, self.fleet_variables(Findings()), facts, Findings())
        return measurements.conclude(self.state, facts, plan, self.say)

    def report(self) -> None:
        from ..plugin_utils.runs import closing, report

        run = self.state
        closing.settle(run, self.dry)
        told = closing.outcome(run)
        if run.fleet["mode"] in MEASURING and not self.dry:
            measured = self.measured()
            told.update(Outcome(report=measured["report"], text=measured["text"]))
            self.say("\n" + "\n\n".join(filter(None, [measured["text"], *report.failures(run)])))
            if not measured["ok"] and not told["errors"]:
                run.fail(self.host, "")
        else:
            self.say("\n" + report.render(run, self.dry))
        if warnings := told["warnings"]:
            self.say("\n" + "\n".join(f"warning: {warning}" for warning in warnings), "yellow")
        for host, why in run.missed.all().items():
            run.fail(host, why)
        outcome.tell(told)

    def act(self, args: FreeForm) -> TaskResult:
        steps = {
            "check": lambda: self.check(args),
            "decide": self.decide,
            "order": self.order,
            "adopt": self.adopt,
            "order_maintenance": self.order_maintenance,
            "report": self.report,
        }
        steps[known(args.get("step"), steps, "step")]()
        return {}
