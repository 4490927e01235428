---
# agent_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/agent.py.
- name: Install sparkfleet-host
  ansible.builtin.copy:
    src: "{{ lookup('sparkfleet.kit.run', 'program') }}"
    dest: /usr/local/bin/sparkfleet-host
    mode: "0755"
  diff: false
  when: agent_steps.program

- name: Remove drop-ins that make sparkfleet's units run something else
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ agent_steps }}"}

- name: Write the units of the servers, the recovery, the drain and the caretaker, and keep needrestart off them
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ agent_steps }}"}

- name: Close an interrupted switch at each boot
  ansible.builtin.systemd_service: {name: sparkfleet-recover.service, enabled: true}
  when: "'sparkfleet-recover.service' in agent_steps.enable | default([]) and not ansible_check_mode"

- name: Drain before each shutdown and each restart of Docker
  ansible.builtin.systemd_service: {name: sparkfleet-drain.service, state: started, enabled: true}
  when: "'sparkfleet-drain.service' in agent_steps.enable | default([]) and not ansible_check_mode"

- name: Tell the caretaker the probation time and the webhook
  sparkfleet.kit.job: {name: set_caretaker}
  when: agent_steps.settings

- name: Have the host look after itself between runs
  ansible.builtin.systemd_service: {name: sparkfleet-caretaker.service, state: restarted, enabled: true}
  when: agent_steps.restart | length > 0 and not ansible_check_mode
