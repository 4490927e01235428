---
- name: Show what each key has used
  hosts: all
  gather_facts: false
  become: true
  vars:
    usage_request: {days: "{{ usage_days | default(0) | int }}"}
  tasks:
    # Only these can have clients, so a model host that is switched off is no error.
    - name: Read each gateway's counts
      sparkfleet.kit.read: {name: usage, step: read, request: "{{ usage_request }}"}
      when: >-
        'gateways' in group_names or sparkfleet_open_to_lan | default(false) | bool
        or sparkfleet_tunnel is defined or sparkfleet_tokios is defined

    - name: Show their sum  # noqa: run-once[task]
      sparkfleet.kit.read: {name: usage, step: show, request: "{{ usage_request }}"}
      run_once: true
