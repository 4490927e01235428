---
# plan_options takes the flags of `sparkfleet bench`.
- name: Measure the servers
  ansible.builtin.import_playbook: parts/operate.yml
  vars: {plan_mode: bench}
