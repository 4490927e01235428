---
- name: Switch between the tasks of sparkfleet_hooks
  # A hook's tasks can use these.
  vars:
    serve_changes: "{{ lookup('sparkfleet.kit.run', 'changes') }}"
    serve_failure: "{{ lookup('sparkfleet.kit.run', 'failure') }}"
  block:
    - name: Run the hook before_switch
      ansible.builtin.import_tasks: hook.yml
      vars: {serve_hook: before_switch}

    - name: Switch
      ansible.builtin.import_tasks: apply.yml

    - name: Run the hook after_switch
      ansible.builtin.import_tasks: hook.yml
      vars: {serve_hook: after_switch}
  rescue:
    - name: Record the failure
      sparkfleet.kit.turn: {rescued: true}

    - name: Keep that failure, even if the next hook fails too
      block:
        - name: Run the hook on_failure
          ansible.builtin.import_tasks: hook.yml
          vars: {serve_hook: on_failure}
      rescue:
        - name: Warn that the hook failed
          sparkfleet.kit.turn: {rescued: true}

    - name: Fail the host
      ansible.builtin.fail: {msg: "{{ serve_failure }}"}
