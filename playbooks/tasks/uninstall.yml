---
- name: Remove units and the program
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ lookup('sparkfleet.kit.run', 'removal') }}"}

- name: End the tunnels to a former relay
  sparkfleet.kit.call: {name: end_tunnels}
  when: lookup('sparkfleet.kit.run', 'removal').end_tunnels | default(false)

- name: Remove records and the key
  ansible.builtin.file: {path: "{{ item }}", state: absent}
  loop: [/var/lib/sparkfleet, /var/lib/sparkfleet-usage, /etc/sparkfleet, /run/sparkfleet, /run/sparkfleet-code]
