---
- name: Make folders
  ansible.builtin.file: {path: "{{ item }}", state: directory, mode: "0755"}
  loop: "{{ common_steps.files | default([]) | map(attribute='path') | map('dirname') | unique | reject('eq', '/etc/systemd/system') }}"

- name: Write files
  ansible.builtin.copy: {dest: "{{ item.path }}", content: "{{ item.content }}", mode: "0644"}
  loop: "{{ common_steps.files | default([]) }}"
  loop_control: {label: "{{ item.path }}"}

# Only when a file has changed: a reload can take the GPU from other people's containers.
- name: Reload systemd
  ansible.builtin.systemd_service: {daemon_reload: true}
  when: common_steps.files | default([]) | length > 0 and not ansible_check_mode
