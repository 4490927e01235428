---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
metrics_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'metrics') }}"
