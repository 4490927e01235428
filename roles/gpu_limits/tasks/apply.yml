---
# gpu_limits_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/gpu_limits.py.
- name: Lift the old caps, and remove their unit if none are wanted
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ gpu_limits_steps }}"}

- name: Write the unit that sets the caps with nvidia-smi
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ gpu_limits_steps }}"}

- name: Set the caps, now and at each boot
  ansible.builtin.systemd_service: {name: sparkfleet-gpu-limits.service, state: restarted, enabled: true}
  when: "'sparkfleet-gpu-limits.service' in gpu_limits_steps.restart | default([]) and not ansible_check_mode"
