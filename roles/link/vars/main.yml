---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
link_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'link') }}"
