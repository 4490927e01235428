---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
gateway_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'gateway') }}"
