---
- name: One host's turn
  tags: [reported]
  block:
    - name: Ask whether another replica is serving
      sparkfleet.kit.inspect: {witness: "{{ turn_phase }}"}
      delegate_to: "{{ item }}"
      loop: "{{ lookup('sparkfleet.kit.run', 'witnesses', turn_phase) }}"

    - name: Keep the last healthy replica up
      sparkfleet.kit.turn: {phase: "{{ turn_phase }}"}

    - name: Do the work
      ansible.builtin.include_tasks: "{{ turn_phase }}.yml"
  rescue:
    - name: Stop the run
      sparkfleet.kit.turn: {rescued: true}
      tags: [always]
