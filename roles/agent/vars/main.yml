---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
agent_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'agent') }}"
