---
# container_toolkit_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/container_toolkit.py.
- name: Install the toolkit from NVIDIA's repository
  ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: packages}
  vars: {common_steps: "{{ container_toolkit_steps }}"}
  when: container_toolkit_steps.packages is defined

# Installed before the driver worked, the vendor's unit has used up its starts.
- name: Forget the refresh unit's failures  # noqa: command-instead-of-module
  ansible.builtin.command: systemctl reset-failed nvidia-cdi-refresh.*
  changed_when: false

- name: Give a toolkit before 1.18 a unit that writes the CDI spec at boot
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ container_toolkit_steps }}"}

- name: Write a fresh CDI spec, by that unit or by nvidia-cdi-refresh.service
  ansible.builtin.systemd_service: {name: "{{ item }}", state: restarted, enabled: true}
  loop: "{{ container_toolkit_steps.restart | default([]) }}"
  when: not ansible_check_mode

- name: Prove that a container sees the GPU
  sparkfleet.kit.job: {name: prove_gpu}
