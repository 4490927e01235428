---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
- name: Show these to --list-tags
  ansible.builtin.meta: noop
  tags: [agent, docker, driver, container_toolkit, memory_guard, gpu_limits, link, cache, gateway, connector, metrics]
