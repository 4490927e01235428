---
- name: Reboot the hosts, drained and canary first
  ansible.builtin.import_playbook: parts/maintain.yml
  vars: {plan_mode: reboot}
