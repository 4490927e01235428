---
# A host with nothing to do is in the first and the last play only.
# A failure is recorded and not raised, because Ansible would then skip the unlock and the report.
# Each rescue is tagged always, or --tags could select a task without its rescue.
- name: Plan, and take the lock
  ansible.builtin.import_playbook: parts/begin.yml

- name: Prepare hosts, one at a time where that interrupts a server
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'prepare') }}"
  serial: "{{ lookup('sparkfleet.kit.run', 'batches', 'prepare') }}"
  gather_facts: false
  become: true
  ignore_unreachable: true
  # The plan reads --tags and --skip-tags, and leaves this play the hosts and roles that they select.
  tags: [prepare, always]
  tasks:
    - name: List the roles' tags
      ansible.builtin.import_tasks: tasks/role_tags.yml

    - name: Take this host's turn
      ansible.builtin.include_tasks: tasks/turn.yml
      vars: {turn_phase: prepare}
      when: not lookup('sparkfleet.kit.run', 'halted')

- name: Fetch each image and model once, into the fleet's cache
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'fill') }}"
  gather_facts: false
  become: true
  tags: [stage, serve]
  tasks:
    - name: Fill
      tags: [reported]
      block:
        - name: Remove what neither the lock file nor a kept release needs
          sparkfleet.kit.job: {name: make_room}

        - name: Fill the cache
          sparkfleet.kit.job: {name: fill}
      rescue:
        - name: Stop the run
          sparkfleet.kit.turn: {rescued: true}
          tags: [always]

- name: Make each patched or home-built image once
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'make') }}"
  gather_facts: false
  become: true
  tags: [stage, serve, image]
  tasks:
    - name: Make and share
      ansible.builtin.import_role: {name: sparkfleet.kit.stage, tasks_from: make}

- name: Stage releases while the old ones serve
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'stage') }}"
  gather_facts: false
  become: true
  tags: [stage, serve]
  tasks:
    - name: Stage
      tags: [reported]
      block:
        - name: Fetch and rehearse
          ansible.builtin.import_role: {name: sparkfleet.kit.stage, tasks_from: apply}
      rescue:
        - name: Stop the run
          sparkfleet.kit.turn: {rescued: true}
          tags: [always]

- name: Announce routes and keys ahead of the switch
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'announce') }}"
  gather_facts: false
  become: true
  tags: [publish]
  tasks:
    - name: Announce
      tags: [reported]
      block:
        - name: Publish the proxy
          sparkfleet.kit.publish: {services: [proxy]}
      rescue:
        - name: Stop the run
          sparkfleet.kit.turn: {rescued: true}
          tags: [always]

- name: Switch, canaries first
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'switch') }}"
  serial: "{{ lookup('sparkfleet.kit.run', 'batches', 'switch') }}"
  gather_facts: false
  become: true
  tags: [switch, serve]
  tasks:
    - name: Take this host's turn
      ansible.builtin.include_tasks: tasks/turn.yml
      vars: {turn_phase: switch}
      when: not lookup('sparkfleet.kit.run', 'halted')

- name: Publish gateways and connectors
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'publish') }}"
  gather_facts: false
  become: true
  tags: [publish]
  tasks:
    - name: Publish
      tags: [reported]
      block:
        - name: Publish and prove
          ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: publish}
      rescue:
        - name: Record the failure
          sparkfleet.kit.turn: {rescued: true}
          tags: [always]

- name: Unlock and report
  ansible.builtin.import_playbook: parts/end.yml
