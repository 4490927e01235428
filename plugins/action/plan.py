"""The steps of a run that concern the whole fleet. Each runs once, on the controller."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from ..module_utils.contract.legacy import Doc
from ..plugin_utils.action_base import KitAction, Refused, display
from ..plugin_utils.ansible_private import Inventory
from ..plugin_utils.findings import BadInput, Finding, Findings, nearest
from ..plugin_utils.planning import lockfile, schema, variables
from ..plugin_utils.prepare import roles
from ..plugin_utils.runs import owner, planner, rollout
from ..plugin_utils.runs.state import MEASURING

# Ansible's own process, which imports this before it forks a worker for the task.
_PLAYBOOK_PID = os.getpid()
# Built here once, or every worker would build them again.
for _model in (schema.Settings, schema.Entry, schema.Recipe, lockfile.Lock):
    _model.model_rebuild()


def _tell_command(**outcome: object) -> None:
    """Ansible's exit status and output cannot tell the sparkfleet command what happened."""
    if path := os.environ.get("SPARKFLEET_OUTCOME_FILE"):
        Path(path).write_text(json.dumps(outcome))


class ActionModule(KitAction):
    _requires_connection = False

    @property
    def inventory(self) -> Inventory:
        return Inventory.of_task(self._task, self._loader)

    def fleet_variables(self, findings: Findings) -> dict[str, dict[str, Any]]:
        """Of every host, also outside --limit. Unlike hostvars, this sees the play's and the role's variables."""
        return {
            name: variables.collect(given, self._loader, findings.about(name))
            for name, given in self.inventory.variables(self._task)
        }

    def conclude(self, findings: Findings, **outcome: object) -> Doc:
        listed = [dataclasses.asdict(item) for item in findings.items]
        errors = Findings([item for item in findings.items if item.level == "error"]).text()
        _tell_command(findings=listed, errors=errors, final=bool(findings.final), **outcome)
        if findings.items:
            display.display(findings.text(), color="red" if findings.failed else "yellow")
        if findings.failed:
            raise Refused("nothing was changed: see the errors above.")
        return {}

    def check(self, args: Doc) -> Doc:
        findings, mode = Findings(), args["mode"]
        upgrade = args["upgrade"] if mode == "upgrade" else []
        for kind in set(upgrade) - set(planner.UPGRADABLE):
            raise Refused(f"plan_upgrade has {kind}. {nearest(kind, planner.UPGRADABLE)}")
        self.state.reset()
        self.state.update(
            mode=mode, scope=args["scope"], upgrade=upgrade, locked=args["locked"], owner=owner.identify(_PLAYBOOK_PID)
        )
        run_tags, skip_tags = self.task_vars["ansible_run_tags"], self.task_vars["ansible_skip_tags"]
        self.state.update(tagged_roles=roles.tagged(args["scope"], run_tags, skip_tags, self._task.tags))
        given = self.fleet_variables(findings)
        hosts = [str(name) for name in self.task_vars["ansible_play_batch"] if name in given]
        sources = [str(source) for source in self.task_vars["ansible_inventory_sources"]]
        planner.check(self.state, given, hosts, variables.locate(self.inventory, sources, findings), findings)
        if mode in MEASURING:
            from ..plugin_utils.measuring import steps

            wants = {name: models for name, models in self.state.fleet["wants"].items() if name in hosts}
            try:
                self.state.update(options=steps.check(mode, args["options"], wants))
            except BadInput as error:
                return self.conclude(Findings([Finding("error", None, None, str(error))]), bad_input=True)
        # Warnings wait for the second plan, which knows the hardware.
        if not findings.failed or (hosts and mode not in (*planner.DEPLOYING, *planner.LOOKING, "controller")):
            return {}
        return self.conclude(findings, bad_input=True)

    def decide(self, _: Doc) -> Doc:
        findings = Findings()
        given = self.fleet_variables(findings) if self.state.fleet["mode"] in planner.DEPLOYING else {}
        planner.decide(self.state, given, findings, self.dry)
        return self.conclude(findings)

    def order(self, _: Doc) -> Doc:
        findings = Findings()
        rollout.plan_waves(self.state, findings)
        for finding in findings.items:
            self.state.fail(finding.host or self.host, f"{finding.model}: {finding.message}", final=True)
        waves, canaries = self.state.fleet["phases"]["switch"], self.state.fleet["canaries"]
        if len(waves) > 1 and not self.state.halted:
            turns = (", ".join(f"{host} (canary)" if host in canaries else host for host in wave) for wave in waves)
            self.say(f"Order: {'; then '.join(turns)}")
        return {}

    def doctor(self, _: Doc) -> Doc:
        from ..plugin_utils.runs import doctor

        findings, inspected = Findings(), self.state.all("facts")
        for name in [name for name in inspected if "lost" in inspected[name]]:
            findings.about(name).error(inspected.pop(name)["lost"])
        plan = planner.replan(self.state, self.fleet_variables(findings), inspected, findings, [])
        self.say(doctor.render(plan, inspected, findings))
        if findings.failed:
            raise Refused("the fleet has errors: see above.")
        return {}

    def status(self, _: Doc) -> Doc:
        from ..plugin_utils.runs import status

        findings = Findings()
        document = planner.look(self.state, self.fleet_variables(findings), findings)
        _tell_command(**document, findings=[dataclasses.asdict(item) for item in findings.items])
        self.say("\n\n".join(filter(None, [status.render(document), findings.text()])))
        if not document["ok"] and self.state.fleet["mode"] == "status":
            raise Refused("the fleet is not as the inventory wants it.")
        return {}

    def controller(self, _: Doc) -> Doc:
        from ..plugin_utils.gitops import setup

        findings = Findings()
        facts = planner.inspected(self.state, findings, strict=True)
        plan = planner.replan(self.state, self.fleet_variables(findings), facts, findings, [])
        setup.decide(self.state, plan, facts, findings)
        return self.conclude(findings)

    def measured(self) -> Doc:
        from ..plugin_utils.measuring import steps

        facts = {name: each for name, each in self.state.all("facts").items() if "lost" not in each}
        plan = planner.replan(self.state, self.fleet_variables(Findings()), facts, Findings(), [])
        return steps.conclude(self.state, facts, plan, self.say)

    def report(self, _: Doc) -> Doc:
        from ..plugin_utils.runs import report

        measured = self.measured() if self.state.fleet["mode"] in MEASURING else {}
        if not self.dry:
            planner.settle_upgrade(self.state)
        parts = [measured["text"], *report.failures(self.state)] if measured else [report.render(self.state, self.dry)]
        self.say("\n" + "\n\n".join(filter(None, parts)))
        for host, lost in self.state.all("lost").items():
            self.state.fail(host, lost["message"])
        failures = self.state.all("failure")
        _tell_command(
            errors="\n".join(f"error: {host}: {each['message']}" for host, each in failures.items()),
            final=any(each["final"] for each in failures.values()),
            switched=list(self.state.all("switched")),
            off=[host for host, survey in self.state.all("survey").items() if survey.get("off")],
            report=measured.get("report"),
            text=measured.get("text"),
        )
        if not (measured.get("ok", True) or failures):
            self.state.fail(self.host, "")
        return {}

    def act(self, args: Doc) -> Doc:
        steps = {
            "check": self.check,
            "decide": self.decide,
            "order": self.order,
            "doctor": self.doctor,
            "status": self.status,
            "preview": self.status,
            "controller": self.controller,
            "report": self.report,
        }
        return steps[args["step"]](args)
