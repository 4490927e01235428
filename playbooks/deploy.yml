---
- name: Run site.yml, under the name of its command
  ansible.builtin.import_playbook: site.yml
