---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
- name: Run the role agent
  ansible.builtin.include_role: {name: sparkfleet.kit.agent, tasks_from: apply}
  when: "'agent' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role docker
  ansible.builtin.include_role: {name: sparkfleet.kit.docker, tasks_from: apply}
  when: "'docker' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role driver
  ansible.builtin.include_role: {name: sparkfleet.kit.driver, tasks_from: apply}
  when: "'driver' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role container_toolkit
  ansible.builtin.include_role: {name: sparkfleet.kit.container_toolkit, tasks_from: apply}
  when: "'container_toolkit' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role memory_guard
  ansible.builtin.include_role: {name: sparkfleet.kit.memory_guard, tasks_from: apply}
  when: "'memory_guard' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role gpu_limits
  ansible.builtin.include_role: {name: sparkfleet.kit.gpu_limits, tasks_from: apply}
  when: "'gpu_limits' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role link
  ansible.builtin.include_role: {name: sparkfleet.kit.link, tasks_from: apply}
  when: "'link' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role cache
  ansible.builtin.include_role: {name: sparkfleet.kit.cache, tasks_from: apply}
  when: "'cache' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role gateway
  ansible.builtin.include_role: {name: sparkfleet.kit.gateway, tasks_from: apply}
  when: "'gateway' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role connector
  ansible.builtin.include_role: {name: sparkfleet.kit.connector, tasks_from: apply}
  when: "'connector' in lookup('sparkfleet.kit.run', 'roles')"

- name: Run the role metrics
  ansible.builtin.include_role: {name: sparkfleet.kit.metrics, tasks_from: apply}
  when: "'metrics' in lookup('sparkfleet.kit.run', 'roles')"

- name: Inspect again, to confirm that nothing is left to do
  sparkfleet.kit.inspect: {confirm: "{{ lookup('sparkfleet.kit.run', 'roles') }}"}
  when: lookup('sparkfleet.kit.run', 'roles') | length > 0
