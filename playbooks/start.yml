---
- name: Start and verify stopped servers
  ansible.builtin.import_playbook: parts/operate.yml
  vars:
    plan_mode: start
    plan_options: {model: "{{ start_model | default('') }}"}
