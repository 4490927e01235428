---
# memory_guard_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/memory_guard.py.
- name: Take the guard off a host that is to have none
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ memory_guard_steps }}"}

- name: Write the guard's unit, and the drop-ins that keep sshd in memory
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ memory_guard_steps }}"}

- name: Start the guard
  ansible.builtin.systemd_service: {name: sparkfleet-guard.service, state: restarted, enabled: true}
  when: "'sparkfleet-guard.service' in memory_guard_steps.restart | default([]) and not ansible_check_mode"
