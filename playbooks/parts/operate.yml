---
# Runs the job that plan_mode names on every host, under the lock.
- name: Plan, and take the lock
  ansible.builtin.import_playbook: begin.yml

- name: See what a stop would take from clients
  hosts: "{{ lookup('sparkfleet.kit.run', 'hosts', 'operate')[:1] if plan_mode | default('') == 'stop' else '!all' }}"
  gather_facts: false
  become: true
  tasks:
    - name: Look at the other replicas
      ansible.builtin.import_tasks: ../tasks/before_stop.yml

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

        - name: Close the front door and the connector of a host that is retired
          ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: remove}
          vars:
            common_steps: {stop: "{{ lookup('sparkfleet.kit.run', 'listeners') }}"}
          when: stop_retires | default(false)

        - name: Remove sparkfleet's own files
          ansible.builtin.include_tasks: ../tasks/uninstall.yml
          when: plan_mode == 'clear'
      rescue:
        - name: Record the failure
          sparkfleet.kit.turn: {rescued: true}
          tags: [always]

- name: Unlock and report
  ansible.builtin.import_playbook: end.yml
