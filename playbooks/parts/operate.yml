---
# Runs the job that plan_mode names on every host, under the lock.
- name: Plan, and take the lock
  ansible.builtin.import_playbook: begin.yml

- name: Operate
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'operate') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Operate
      tags: [reported]
      block:
        - name: Run the job {{ plan_mode }}
          sparkfleet.kit.job: {name: "{{ plan_mode }}"}

        - name: Remove sparkfleet's own files
          ansible.builtin.include_tasks: ../tasks/uninstall.yml
          when: plan_mode == 'clear'
      rescue:
        - name: Record the failure
          sparkfleet.kit.turn: {rescued: true}
          tags: [always]

- name: Unlock and report
  ansible.builtin.import_playbook: end.yml
