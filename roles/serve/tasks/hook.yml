---
# Runs one hook, if the host has it. The marks tell of one that ends with nothing to rescue, as on a lost connection.
- name: Mark the start of {{ serve_hook }}
  sparkfleet.kit.turn: {hook: "{{ serve_hook }}"}
  when: lookup('sparkfleet.kit.run', 'hook', serve_hook) != ""

- name: Run the tasks of {{ serve_hook }}
  ansible.builtin.include_tasks: "{{ lookup('sparkfleet.kit.run', 'hook', serve_hook) }}"
  when: lookup('sparkfleet.kit.run', 'hook', serve_hook) != ""

- name: Mark the end of {{ serve_hook }}
  sparkfleet.kit.turn: {hook: ""}
  when: lookup('sparkfleet.kit.run', 'hook', serve_hook) != ""
