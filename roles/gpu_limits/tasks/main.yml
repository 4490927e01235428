---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
# The role's own tasks are in apply.yml. site.yml plans once for all roles, and calls that.
- name: Use the role gpu_limits alone
  tags: [gpu_limits]
  block:
    - name: Inspect the host, and find what it lacks
      ansible.builtin.import_role: {name: sparkfleet.kit.plan, rolespec_validate: false}
      vars: {plan_scope: gpu_limits}

    - name: Do this role's work
      ansible.builtin.include_tasks: apply.yml
      when: "'gpu_limits' in lookup('sparkfleet.kit.run', 'roles')"

    - name: Inspect again, to confirm that nothing is left to do
      sparkfleet.kit.inspect: {confirm: "{{ lookup('sparkfleet.kit.run', 'roles') }}"}
      when: lookup('sparkfleet.kit.run', 'roles') | length > 0
