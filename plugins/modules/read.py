"""The documentation of the action of this name, which ansible-doc looks for here."""

DOCUMENTATION = """
module: read
short_description: Read the hosts' histories, logs or answers, and show them together
description:
  - It changes nothing, and needs no plan, so it works while the models' variables are broken.
author: The sparkfleet maintainers
options:
  name:
    description: What to read.
    type: str
    choices: [history, logs, ask]
    required: true
  step:
    description: What to do.
    type: str
    choices:
      read: Read this host.
      show: Print what all hosts of the play have read, and fail if one could not. Run it once.
      follow: Print this host's new log lines, until the run is ended.
    required: true
  request:
    description: What the host is told. Its keys are in C(contract/reading.py).
    type: dict
    default: {}
"""
EXAMPLES = """
- name: Read each host's history
  sparkfleet.kit.read: {name: history, step: read, request: {lines: 10}}

- name: Show it in time order
  sparkfleet.kit.read: {name: history, step: show}
  run_once: true
"""
