---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
docker_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'docker') }}"
