---
# plan_options takes the flags of `sparkfleet tune`.
- name: Try other settings for one server, and put the original back
  ansible.builtin.import_playbook: parts/operate.yml
  vars: {plan_mode: tune}
