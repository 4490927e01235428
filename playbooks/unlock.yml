---
- name: Free the lock of a rollout that has died
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Free the lock
      sparkfleet.kit.call:
        name: unlock
        request:
          run: "{{ unlock_run | default(none) }}"
