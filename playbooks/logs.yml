---
- name: Show the servers' logs
  hosts: all
  gather_facts: false
  become: true
  vars:
    read_name: logs
    read_request:
      model: "{{ logs_model | default('') }}"
      lines: "{{ logs_lines | default(10000 if logs_since is defined else 100) | int }}"
      failed: "{{ logs_failed | default(false) | bool }}"
      since: "{{ logs_since | default('') }}"
      follow: "{{ logs_follow | default(false) | bool }}"
  tasks:
    - name: Read the journal
      ansible.builtin.import_tasks: tasks/read.yml

    - name: Follow it
      sparkfleet.kit.read: {name: logs, step: follow, request: "{{ read_request }}"}
      when: read_request.follow
