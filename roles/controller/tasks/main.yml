---
- name: Set up deployment from Git
  tags: [controller]
  block:
    - name: Plan
      ansible.builtin.import_role: {name: sparkfleet.kit.plan, rolespec_validate: false}
      vars: {plan_mode: controller}

    - name: Install Git, ssh and Python's venv
      ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: packages}
      vars: {common_steps: "{{ controller_steps.install }}"}
      when: controller_steps.install.packages | default([]) | length > 0

    - name: Set up the controller's login
      ansible.builtin.include_tasks: login.yml
      when: controller_steps.login | default(false) and not ansible_check_mode

    - name: Install sparkfleet and its settings
      ansible.builtin.include_tasks: install.yml
      when: controller_steps.wheel is defined and not ansible_check_mode

    - name: Remove the timers that are no longer wanted
      ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: remove}
      vars: {common_steps: "{{ controller_steps.units | default({}) }}"}

    - name: Write the timers that deploy from Git and try new images
      ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
      vars: {common_steps: "{{ controller_steps.units | default({}) }}"}

    - name: Start the timers
      ansible.builtin.systemd_service: {name: "{{ item }}", state: restarted, enabled: true}
      loop: "{{ controller_steps.units.restart | default([]) }}"
      when: not ansible_check_mode

    - name: Take away a former controller's login and secrets
      ansible.builtin.file: {path: "{{ item }}", state: absent}
      loop: "{{ controller_steps.leftovers | default([]) }}"
