---
# docker_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/docker.py.
- name: Install Docker Engine from Docker's repository
  ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: packages}
  vars: {common_steps: "{{ docker_steps }}"}
  when: docker_steps.packages is defined

- name: Merge settings into daemon.json
  sparkfleet.kit.call: {name: daemon_json, request: {wanted: "{{ docker_steps.daemon }}"}}

- name: Have Docker take up its settings
  ansible.builtin.systemd_service: {name: docker, state: "{{ docker_steps.service }}", enabled: true}
  when: not ansible_check_mode

- name: Wait for the host's servers
  sparkfleet.kit.call: {name: await_servers}
  when: docker_steps.disrupts
