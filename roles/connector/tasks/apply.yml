---
# connector_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/connector.py.
- name: Install ssh
  ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: packages}
  vars: {common_steps: "{{ connector_steps }}"}
  when: connector_steps.packages is defined

- name: Install Tokios's program
  when: connector_steps.program is defined and not ansible_check_mode
  block:
    - name: Make its folder
      ansible.builtin.file: {path: "{{ connector_steps.program.path | dirname }}", state: directory, mode: "0755"}

    - name: Download it
      ansible.builtin.get_url:
        url: "{{ connector_steps.program.url }}"
        dest: "{{ connector_steps.program.path }}"
        checksum: "sha256:{{ connector_steps.program.sha256 }}"
        mode: "0755"
      environment: "{{ connector_steps.environment }}"
      when: connector_steps.program.file == ""

    - name: Copy it
      ansible.builtin.copy: {src: "{{ connector_steps.program.file }}", dest: "{{ connector_steps.program.path }}", mode: "0755"}
      diff: false
      when: connector_steps.program.file != ""

- name: Pair through Tokios's installer
  sparkfleet.kit.job: {name: pair}
  when: connector_steps.pair | default(false)

- name: Make the users of the connector and the relay
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: users}
  vars: {common_steps: "{{ connector_steps }}"}

- name: Take away a connector or relay that the inventory no longer has
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ connector_steps }}"}

- name: End the tunnels to a former relay
  sparkfleet.kit.call: {name: end_tunnels}
  when: connector_steps.end_tunnels | default(false)

- name: Write the connector's unit
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ connector_steps }}"}

# The publish phase starts it, once it has its settings.
- name: Start the connector at boot
  ansible.builtin.systemd_service: {name: sparkfleet-connector.service, enabled: true}
  when: "'sparkfleet-connector.service' in connector_steps.enable | default([]) and not ansible_check_mode"

- name: Restart a running connector whose program or unit has changed
  ansible.builtin.systemd_service: {name: sparkfleet-connector.service, state: restarted, enabled: true}
  when: "'sparkfleet-connector.service' in connector_steps.restart | default([]) and not ansible_check_mode"

- name: Make the tunnel's key
  sparkfleet.kit.call: {name: make_tunnel_key}
  when: connector_steps.tunnel_key | default(false)
