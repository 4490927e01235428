---
- name: Stop units
  ansible.builtin.systemd_service: {name: "{{ item }}", state: stopped, enabled: false}
  loop: "{{ common_steps.stop | default([]) }}"

- name: Remove files
  ansible.builtin.file: {path: "{{ item }}", state: absent}
  loop: "{{ common_steps.remove | default([]) }}"

# Only when a file has gone: a reload can take the GPU from other people's containers.
- name: Have systemd forget them
  ansible.builtin.systemd_service: {daemon_reload: true}
  when: common_steps.remove | default([]) | length > 0 and not ansible_check_mode
