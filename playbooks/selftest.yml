---
# plan_options takes the flags of `sparkfleet selftest`.
- name: Try on real hardware what the lab only simulates
  ansible.builtin.import_playbook: parts/operate.yml
  vars: {plan_mode: selftest}
