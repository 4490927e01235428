---
- name: Set up the link's service
  ansible.builtin.include_tasks: "{{ role_path }}/../../playbooks/tasks/units.yml"
  vars: {steps: "{{ link_steps }}"}
