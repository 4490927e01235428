---
# cache_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/cache.py.
- name: Take the service off a host that is no longer the cache
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ cache_steps }}"}

- name: Make the service's user
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: users}
  vars: {common_steps: "{{ cache_steps }}"}

- name: Write its unit, and the folder and port that it serves
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ cache_steps }}"}

- name: Start the cache
  ansible.builtin.systemd_service: {name: sparkfleet-cache.service, state: restarted, enabled: true}
  when: "'sparkfleet-cache.service' in cache_steps.restart | default([]) and not ansible_check_mode"
