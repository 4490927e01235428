---
# link_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/link.py.
- name: Take the service off a host that no longer shares a model
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ link_steps }}"}

- name: Write the service's unit, and the ports' addresses and MTU
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ link_steps }}"}

- name: Start the service, which sets up the ports and fences the ranks' traffic
  ansible.builtin.systemd_service: {name: sparkfleet-link.service, state: restarted, enabled: true}
  when: "'sparkfleet-link.service' in link_steps.restart | default([]) and not ansible_check_mode"
