---
# gateway_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/gateway.py.
- name: Install HAProxy
  ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: packages}
  vars: {common_steps: "{{ gateway_steps }}"}
  when: gateway_steps.packages is defined

# One that was there before is the user's, and runs on beside ours.
- name: Switch off the service that came with the package
  ansible.builtin.systemd_service: {name: haproxy, state: stopped, enabled: false}
  when: "'haproxy' in gateway_steps.packages | default([]) and not ansible_check_mode"

- name: Take the proxy off a host that no longer needs it
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ gateway_steps }}"}

- name: Make the proxy's user
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: users}
  vars: {common_steps: "{{ gateway_steps }}"}

- name: Write the units of the proxy, and of the dispatcher
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ gateway_steps }}"}

# The publish phase starts it, once it has its routes. A restart here would cut every stream.
- name: Start the proxy at boot
  ansible.builtin.systemd_service: {name: sparkfleet-proxy.service, enabled: true}
  when: "'sparkfleet-proxy.service' in gateway_steps.enable | default([]) and not ansible_check_mode"

- name: Make the host's certificate
  sparkfleet.kit.call: {name: make_identity}
  when: gateway_steps.identity | default(false)
