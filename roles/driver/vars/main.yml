---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
driver_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'driver') }}"
