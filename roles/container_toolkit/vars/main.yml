---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
container_toolkit_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'container_toolkit') }}"
