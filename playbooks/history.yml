---
- name: Show who changed what
  hosts: all
  gather_facts: false
  become: true
  vars:
    read_name: history
    read_request:
      lines: "{{ history_lines | default(30) | int }}"
  tasks:
    - name: Read the history
      ansible.builtin.import_tasks: tasks/read.yml
