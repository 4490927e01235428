"""The documentation of the action of this name, which ansible-doc looks for here."""

DOCUMENTATION = """
module: call
short_description: Make one short call to a host
description:
  - Asks a host for one thing that takes a moment, and prints any text that comes back.
  - Under C(--check), a call that can change the host is not made.
author: The sparkfleet maintainers
options:
  name:
    description: The call, such as V(history), V(logs), V(ask) or V(unlock). All are in C(contract/operations.py).
    type: str
    required: true
  request:
    description: What the call is told.
    type: dict
    default: {}
"""
EXAMPLES = """
- name: Show who deployed what
  sparkfleet.kit.call: {name: history, request: {lines: 10}}
"""
