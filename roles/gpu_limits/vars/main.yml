---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
gpu_limits_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'gpu_limits') }}"
