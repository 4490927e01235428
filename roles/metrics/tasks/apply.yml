---
- name: Install Prometheus
  ansible.builtin.include_tasks: "{{ role_path }}/../../playbooks/tasks/packages.yml"
  vars: {steps: "{{ metrics_steps }}"}
  when: metrics_steps.packages is defined

# One that was there before is the user's, and runs on beside ours.
- name: Switch off the service that came with the package
  ansible.builtin.systemd_service: {name: prometheus, state: stopped, enabled: false}
  when: metrics_steps.packages is defined and not ansible_check_mode

- name: Set up the exporter and Prometheus
  ansible.builtin.include_tasks: "{{ role_path }}/../../playbooks/tasks/units.yml"
  vars: {steps: "{{ metrics_steps }}"}
