---
- name: Restart the servers, drained and canary first
  ansible.builtin.import_playbook: parts/maintain.yml
  vars: {plan_mode: restart}
