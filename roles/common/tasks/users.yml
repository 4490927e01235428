---
- name: Make users
  ansible.builtin.user:
    name: "{{ item }}"
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
    # No password, but not locked: sshd can refuse a locked account its key too.
    password: "*"
  loop: "{{ common_steps.users | default([]) }}"
