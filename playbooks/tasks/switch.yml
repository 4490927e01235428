---
- name: Switch
  ansible.builtin.import_role:
    name: sparkfleet.kit.serve
    tasks_from: "{{ 'hooked' if lookup('sparkfleet.kit.run', 'has_hooks') else 'apply' }}"
