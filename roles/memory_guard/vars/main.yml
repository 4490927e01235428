---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
memory_guard_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'memory_guard') }}"
