"""The documentation of the action of this name, which ansible-doc looks for here."""

DOCUMENTATION = """
module: plan
short_description: Take one of a run's steps that concern the whole fleet
description:
  - It runs on the controller, with C(run_once). Use the role C(sparkfleet.kit.plan), which takes the first two steps.
author: The sparkfleet maintainers
options:
  step:
    description: What to do.
    type: str
    choices:
      check: Check the inventory, before any host is contacted. Only this step takes the other options.
      decide: Decide what each inspected host needs, or print what a mode that only looks has found.
      order: Choose the canaries and batches, once the hosts are locked.
      order_maintenance: The same for a reboot or a system update, once the updates are fetched.
      report: Show what each host runs, and every failure and warning.
    required: true
  mode:
    description: What the run is for, such as V(deploy), V(upgrade), V(rollback) or V(status).
    type: str
  scope:
    description: How much of a deployment it covers. That is V(all), V(publish), or the name of one role.
    type: str
  upgrade:
    description: The kinds of pin that an upgrade moves.
    type: list
    elements: str
    choices: [images, models, recipes]
  locked:
    description: Whether a pin that the lock file lacks is an error.
    type: bool
  options:
    description: The flags of C(sparkfleet bench), C(tune) or C(selftest).
    type: dict
"""
EXAMPLES = """
- name: Show what each host runs
  sparkfleet.kit.plan: {step: report}
  run_once: true
"""
