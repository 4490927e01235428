---
# The marks tell of a hook that ends with no failure to rescue, as on a lost connection.
- name: Run one hook, if the host has it
  vars:
    serve_hook_file: "{{ lookup('sparkfleet.kit.run', 'hook', serve_hook) }}"
  when: serve_hook_file != ""
  block:
    - name: Mark the start of {{ serve_hook }}
      sparkfleet.kit.turn: {hook: "{{ serve_hook }}"}

    - name: Run the tasks of {{ serve_hook }}
      ansible.builtin.include_tasks: "{{ serve_hook_file }}"

    - name: Mark the end of {{ serve_hook }}
      sparkfleet.kit.turn: {hook: ""}
