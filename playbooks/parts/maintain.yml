---
# A rollout whose change is the machine: it has the same lock, order, drain and checks.
- name: Plan, and take the lock
  ansible.builtin.import_playbook: begin.yml

- name: Download updates while the hosts serve
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'stage') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Fetch
      tags: [reported]
      block:
        - name: Fetch the updates
          sparkfleet.kit.job: {name: fetch_updates}
      rescue:
        - name: Stop the run
          sparkfleet.kit.turn: {rescued: true}
          tags: [always]

- name: Order the hosts
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'lock') }}"
  gather_facts: false
  tasks:
    - name: Put canaries first  # noqa: run-once[task]
      sparkfleet.kit.plan: {step: order_maintenance}
      run_once: true

- name: Take the hosts one turn at a time
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'maintain') }}"
  serial: "{{ lookup('sparkfleet.kit.run', 'batches', 'maintain') }}"
  gather_facts: false
  become: true
  ignore_unreachable: true
  tasks:
    - name: Take this host's turn
      ansible.builtin.include_tasks: ../tasks/turn.yml
      vars: {turn_phase: maintain}
      when: not lookup('sparkfleet.kit.run', 'halted')

- name: Unlock and report
  ansible.builtin.import_playbook: end.yml
