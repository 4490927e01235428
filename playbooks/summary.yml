---
- name: Read what each host serves, for `sparkfleet clients`
  hosts: all
  gather_facts: false
  become: true
  vars:
    read_name: summary
    read_request: {}
  tasks:
    - name: Read the summary
      ansible.builtin.import_tasks: tasks/read.yml
