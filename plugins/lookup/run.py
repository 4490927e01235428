"""Gives playbooks and roles what the plan decided."""

import os
from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils.prepare import agent
from ..plugin_utils.runs import rollout
from ..plugin_utils.runs.state import Run

DOCUMENTATION = """
name: run
short_description: What the plan decided for this run
description: Internal. Takes a question and its subject, such as C(hosts) and C(switch).
"""


def _program(run: Run) -> str:
    path = run.folder / "sparkfleet-host"
    # Several hosts' workers may ask at once.
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(agent.program())
    return str(partial.replace(path))


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **_: Any) -> list[Any]:
        run, host = Run(), str((variables or {}).get("inventory_hostname", ""))
        question, subject = (*map(str, terms), "")[:2]
        answers = {
            # A play may not have an empty list of hosts.
            "hosts": lambda: [name for batch in rollout.batches(run, subject) for name in batch] or ["!all"],
            "batches": lambda: [len(batch) for batch in rollout.batches(run, subject)] or [1],
            "halted": lambda: run.halted,
            "outside": lambda: run.fleet["outside"],
            "witnesses": lambda: rollout.Gate(run, host, subject).witnesses(),
            "roles": lambda: list(run.get("work", host)["steps"]),
            "steps": lambda: run.get("work", host)["steps"].get(subject, {}),
            "removal": lambda: run.get("work", host)["removal"],
            "link_peers": lambda: list(run.get("network", "fleet")[host]["link_peers"]),
            "jobs": lambda: list(run.get("work", host)["jobs"]),
            "switches": lambda: run.get("work", host)["switch"],
            "publishes": lambda: any(host in batch for batch in rollout.batches(run, "publish")),
            "program": lambda: _program(run),
        }
        return [answers[question]()]
