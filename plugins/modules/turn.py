"""The documentation of the action of this name, which ansible-doc looks for here."""

DOCUMENTATION = """
module: turn
short_description: Begin a host's turn in a rollout, or record how it went
description:
  - It runs on the controller, and takes one of its options. C(sparkfleet.kit.gate) is another name for it.
  - A recorded failure keeps further turns from beginning, and fails the run after its unlock and report.
author: The sparkfleet maintainers
options:
  phase:
    description: Begin the host's turn in this phase. It fails if that would stop a model's last healthy replica.
    type: str
    choices: [prepare, switch, maintain]
  rescued:
    description: In a C(rescue), record the failure for which that runs.
    type: bool
  failure:
    description: Record a failure with this message.
    type: str
  hook:
    description: Mark that this one of C(sparkfleet_hooks) begins or, with an empty text, that it has ended.
    type: str
  warn:
    description: Show this warning, unless it is empty, and repeat it in the report.
    type: str
  say:
    description: Show this text, whichever callback is in use.
    type: str
"""
EXAMPLES = """
- name: Do something whose failure is to stop the rollout
  block:
    - name: Switch and verify
      sparkfleet.kit.job: {name: switch}
  rescue:
    - name: Stop the run
      sparkfleet.kit.turn: {rescued: true}
      tags: [always]
"""
