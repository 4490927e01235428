"""The documentation of the action of this name, which ansible-doc looks for here."""

DOCUMENTATION = """
module: job
short_description: Run a job on a host, and follow it
description:
  - Starts long work under systemd, where it finishes even if the controller dies, and shows its progress.
  - The job's request is made from the plan. The role C(sparkfleet.kit.plan) must have run before it.
  - Under C(--check) no job runs. With C(--diff), V(switch) shows the releases before and after.
author: The sparkfleet maintainers
options:
  name:
    description: The job, such as V(pull), V(weights), V(rehearse) or V(switch). All are in C(contract/operations.py).
    type: str
    required: true
"""
EXAMPLES = """
- name: Switch and verify
  sparkfleet.kit.job: {name: switch}
"""
