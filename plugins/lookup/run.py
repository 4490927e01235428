"""Gives playbooks and roles what the plan decided."""

from collections.abc import Callable

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils import atomic
from ..module_utils.contract.words import FreeForm
from ..plugin_utils.findings import BadInput
from ..plugin_utils.prepare import agent, roles
from ..plugin_utils.runs import outages, rollout
from ..plugin_utils.runs.state import Run
from ..plugin_utils.runs.terms import Phase, known
from ..plugin_utils.runs.turn import Turn

DOCUMENTATION = """
name: run
short_description: What the plan decided for this run
description:
  - Answers one question from the decisions of the role C(sparkfleet.kit.plan), which must have run.
  - The kit's playbooks and roles use it. Its questions can change from one version to the next.
author: The sparkfleet maintainers
options:
  _terms:
    description:
      - The question, and for some a subject.
      - Of a phase, such as V(switch), ask for its V(hosts), its V(batches), or the V(witnesses) of this host's turn.
      - Of the run, ask whether it has V(halted) or V(has_hooks), whether an image is in the V(making), for the
        replicas V(outside) the limit, or for the path of the host V(program).
      - Of a stop, ask for the replicas that are its V(bystanders), and for the V(outage) that it would cause.
      - Of this host, ask for its preparing V(roles), one role's V(steps), the steps of its V(removal), its
        V(listeners), its V(link_peers), its staging V(jobs), its models' V(changes), whether it V(makes) or
        V(shares) an image, V(switches) or V(publishes), the file of one V(hook), or its V(failure).
    type: list
    elements: str
    required: true
"""
EXAMPLES = """
- name: Do something only on hosts that are about to switch
  ansible.builtin.debug: {msg: "{{ lookup('sparkfleet.kit.run', 'changes') }}"}
  when: lookup('sparkfleet.kit.run', 'switches')
"""
RETURN = """
_raw:
  description: The answer.
  type: raw
"""


def _program(run: Run) -> str:
    path = run.folder / "sparkfleet-host"
    atomic.replace(path, agent.program(), durable=False)
    return str(path)


def _failure(run: Run, host: str) -> str:
    failure = run.failures.get(host)
    return failure["message"] if failure else ""


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: FreeForm | None = None, **_: object) -> list[object]:
        run, host = Run(), str((variables or {}).get("inventory_hostname", ""))
        question, subject = (*map(str, terms), "")[:2]
        answers: dict[str, Callable[[], object]] = {
            # A play may not have an empty list of hosts.
            "hosts": lambda: rollout.hosts(run, Phase(subject)) or ["!all"],
            "batches": lambda: [len(batch) for batch in rollout.batches(run, Phase(subject))] or [1],
            "witnesses": lambda: Turn(run, host, Phase(subject)).witnesses(),
            "halted": lambda: run.halted,
            "has_hooks": lambda: bool(run.hooks.hosts()),
            "outside": lambda: run.order.read()["outside"],
            "bystanders": lambda: outages.bystanders(run),
            "outage": lambda: outages.of_stop(run),
            "program": lambda: _program(run),
            "roles": lambda: list(run.work[host]["steps"]),
            "steps": lambda: run.work[host]["steps"].get(subject, {}),
            "removal": lambda: run.work[host]["removal"],
            "listeners": lambda: [unit for unit in roles.LISTENERS if run.facts[host]["units"][unit]["exists"]],
            "link_peers": lambda: list(run.network.read()[host]["link_peers"]),
            "jobs": lambda: list(run.work[host]["jobs"]),
            "makes": lambda: host in run.makings and not run.halted,
            "shares": lambda: host in (run.holders.get() or {}).values() and not run.halted,
            "making": lambda: bool(run.makings.hosts()) and not run.halted,
            "changes": lambda: run.work[host]["changes"],
            "switches": lambda: run.work[host]["switch"],
            "publishes": lambda: host in rollout.hosts(run, Phase.PUBLISH),
            "hook": lambda: (run.hooks.get(host) or {}).get(subject, ""),
            "failure": lambda: _failure(run, host),
        }
        try:
            return [answers[known(question, answers, "the lookup")]()]
        except BadInput as error:
            raise AnsibleError(str(error)) from None
