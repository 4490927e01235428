"""The documentation of the action of this name, which ansible-doc looks for here."""

DOCUMENTATION = """
module: publish
short_description: Publish a host's proxy, relay or connector
description:
  - Brings the routes, keys and other files of those services up to date, or proves that clients get through.
  - The role C(sparkfleet.kit.plan) must have run before it.
author: The sparkfleet maintainers
options:
  services:
    description: The services to consider. One that the host is not to run is passed over.
    type: list
    elements: str
    choices: [proxy, relay, connector]
    required: true
  prove:
    description: Prove that they work, and publish nothing.
    type: bool
    default: false
"""
EXAMPLES = """
- name: Publish the proxy
  sparkfleet.kit.publish: {services: [proxy]}
"""
