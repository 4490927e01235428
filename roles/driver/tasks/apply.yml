---
# driver_steps holds what the plan found missing on this host: see plugins/plugin_utils/prepare/driver.py.
- name: Install NVIDIA's open driver
  ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: packages}
  vars: {common_steps: "{{ driver_steps }}"}
  when: driver_steps.packages is defined

- name: Block nouveau, keep the GPU initialised, and hold off unattended upgrades
  ansible.builtin.import_role: {name: sparkfleet.kit.common, tasks_from: files}
  vars: {common_steps: "{{ driver_steps }}"}

- name: Load the driver, which a dry run has not installed
  when: not ansible_check_mode and driver_steps.disrupts | default(false)
  block:
    - name: Take nouveau out of the initramfs
      ansible.builtin.command: update-initramfs -u -k all
      changed_when: true
      when: driver_steps.files | default([]) | length > 0

    - name: Start the persistence daemon at boot
      ansible.builtin.systemd_service: {name: nvidia-persistenced, enabled: true}
      when: driver_steps.packages is defined

    # Under /run, so that the reboot removes it.
    - name: Note that a reboot is due
      ansible.builtin.copy: {dest: /run/sparkfleet-reboot-needed, content: "", mode: "0644"}

    - name: Stop, for want of consent to reboot
      ansible.builtin.fail: {msg: "{{ driver_steps.stop_with }}"}
      when: not driver_steps.reboot

    # The shutdown drains first, for up to 15 minutes.
    - name: Reboot
      ansible.builtin.reboot: {reboot_timeout: 2100}

    - name: Confirm that the driver works
      sparkfleet.kit.inspect: {confirm: [driver]}

    - name: Wait for the host's servers
      sparkfleet.kit.call: {name: await_servers}
