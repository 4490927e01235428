---
# metrics_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/metrics.py.
- name: Install Prometheus on a monitor
  ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: packages}
  vars: {common_steps: "{{ metrics_steps }}"}
  when: metrics_steps.packages is defined

# One that was there before is the user's, and runs on beside ours.
- name: Switch off the service that came with the package
  ansible.builtin.systemd_service: {name: prometheus, state: stopped, enabled: false}
  when: metrics_steps.packages is defined and not ansible_check_mode

- name: Take away an exporter or Prometheus that is no longer wanted
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
  vars: {common_steps: "{{ metrics_steps }}"}

- name: Make Prometheus's user
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: users}
  vars: {common_steps: "{{ metrics_steps }}"}

- name: Write the units, the exporter's settings, and Prometheus's targets and alerts
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ metrics_steps }}"}

- name: Start the exporter
  ansible.builtin.systemd_service: {name: sparkfleet-exporter.service, state: restarted, enabled: true}
  when: "'sparkfleet-exporter.service' in metrics_steps.restart | default([]) and not ansible_check_mode"

- name: Start Prometheus
  ansible.builtin.systemd_service: {name: sparkfleet-prometheus.service, state: restarted, enabled: true}
  when: "'sparkfleet-prometheus.service' in metrics_steps.restart | default([]) and not ansible_check_mode"
