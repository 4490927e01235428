---
- name: Stop the servers until they are started
  ansible.builtin.import_playbook: parts/operate.yml
  vars:
    plan_mode: stop
    plan_options: {reason: "{{ stop_reason | default('') }}", model: "{{ stop_model | default('') }}"}
