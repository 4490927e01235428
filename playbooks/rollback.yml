---
- name: Undo the latest rollout, or go to the release rollback_to, and hold the hosts there
  ansible.builtin.import_playbook: site.yml
  vars:
    plan_mode: rollback
    plan_options: {to: "{{ rollback_to | default('') }}"}
