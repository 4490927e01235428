---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
cache_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'cache') }}"
