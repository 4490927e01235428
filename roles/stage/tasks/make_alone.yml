---
# For a role that is used alone, where no report follows.
- name: Make the images that are in no registry
  ansible.builtin.include_tasks: make.yml
  when: lookup('sparkfleet.kit.run', 'hosts', 'make') != ['!all']

- name: Fail if that failed
  ansible.builtin.fail: {msg: "{{ lookup('sparkfleet.kit.run', 'failure') or 'Another host could not make an image.' }}"}
  when: lookup('sparkfleet.kit.run', 'halted')
