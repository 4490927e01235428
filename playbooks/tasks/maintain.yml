---
- name: Restart the servers
  when: plan_mode == 'restart'
  block:
    - name: Drain and stop the servers
      sparkfleet.kit.job: {name: pause}

    - name: Start and verify the servers
      sparkfleet.kit.job: {name: resume}

- name: Update and reboot
  when: plan_mode != 'restart'
  block:
    - name: Drain and stop the servers, as an update can replace Docker or the driver
      sparkfleet.kit.job: {name: pause}
      when: plan_mode == 'update_os'

    - name: Install the updates
      sparkfleet.kit.job: {name: install_updates}
      when: plan_mode == 'update_os'

    - name: Check the next kernel, and have a new one boot once
      sparkfleet.kit.job: {name: prepare_boot}

    - name: Drain and stop the servers
      sparkfleet.kit.job: {name: pause}
      when: plan_mode == 'reboot'

    - name: Reboot
      ansible.builtin.reboot: {reboot_timeout: 1200}

    - name: Confirm the kernel, the GPU and the services
      sparkfleet.kit.job: {name: confirm_boot}

    - name: Start and verify the servers
      sparkfleet.kit.job: {name: resume}

    - name: Keep the kernel
      sparkfleet.kit.job: {name: keep_boot}
  rescue:
    - name: Stop the run
      sparkfleet.kit.turn: {rescued: true}
      tags: [always]

    - name: Give up a kernel that is on trial
      sparkfleet.kit.job: {name: give_up_boot}
      tags: [always]
      register: maintain_retreat

    - name: Boot the earlier kernel  # noqa: no-handler
      ansible.builtin.reboot: {reboot_timeout: 1200}
      when: maintain_retreat is changed
      tags: [always]

    - name: Serve again
      sparkfleet.kit.job: {name: resume}
      tags: [always]
