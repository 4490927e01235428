---
- name: Update the hosts' packages and reboot them, drained and canary first
  ansible.builtin.import_playbook: parts/maintain.yml
  vars: {plan_mode: update_os}
