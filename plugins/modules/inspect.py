"""The documentation of the action of this name, which ansible-doc looks for here."""

DOCUMENTATION = """
module: inspect
short_description: Look at a host, and change nothing
description:
  - With no option, it finds in one call all that the plan needs to know of the host.
  - A host that cannot be inspected does not fail the task. The plan reports it, with whatever else is wrong.
author: The sparkfleet maintainers
options:
  confirm:
    description: Inspect again, and fail if one of these preparing roles still has work.
    type: list
    elements: str
  witness:
    description: Ask the replica that the task is delegated to whether it is serving, for a turn in this phase.
    type: str
    choices: [prepare, switch, maintain]
  survey:
    description: Ask the host that the task is delegated to how its servers are.
    type: bool
"""
EXAMPLES = """
- name: Confirm that Docker is now as the inventory wants it
  sparkfleet.kit.inspect: {confirm: [docker]}
"""
