---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
connector_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'connector') }}"
