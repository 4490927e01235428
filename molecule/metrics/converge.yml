---
- name: Use the role alone
  hosts: all
  gather_facts: false
  become: true
  roles: [sparkfleet.kit.metrics]
