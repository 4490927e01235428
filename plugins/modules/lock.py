"""The documentation of the action of this name, which ansible-doc looks for here."""

DOCUMENTATION = """
module: lock
short_description: Take or give back a host's rollout lock
description:
  - The lock keeps two rollouts apart. It is renewed in the background until it is given back or the run ends.
  - The task never fails. A lock that another run holds is recorded as a failure, which stops the run.
  - The role C(sparkfleet.kit.plan) must have run before it.
author: The sparkfleet maintainers
options:
  state:
    description: Whether this run is to have the lock.
    type: str
    choices: [held, released]
    required: true
"""
EXAMPLES = """
- name: Lock
  sparkfleet.kit.lock: {state: held}
"""
