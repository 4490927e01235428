---
# Written by `make reference` from the records in plugins/plugin_utils/prepare.
# The role's own tasks are in apply.yml. site.yml plans once for all roles, and calls that.
- name: Use the role metrics alone
  tags: [metrics]
  block:
    - name: Inspect the host, and find what it lacks
      ansible.builtin.import_role: {name: sparkfleet.kit.plan, rolespec_validate: false}
      vars: {plan_scope: metrics}

    - name: Run the role agent, which this one needs
      ansible.builtin.include_role: {name: sparkfleet.kit.agent, tasks_from: apply}
      when: "'agent' in lookup('sparkfleet.kit.run', 'roles')"

    - name: Run the role gateway, which this one needs
      ansible.builtin.include_role: {name: sparkfleet.kit.gateway, tasks_from: apply}
      when: "'gateway' in lookup('sparkfleet.kit.run', 'roles')"

    - name: Do this role's work
      ansible.builtin.include_tasks: apply.yml
      when: "'metrics' in lookup('sparkfleet.kit.run', 'roles')"

    - name: Inspect again, to confirm that nothing is left to do
      sparkfleet.kit.inspect: {confirm: "{{ lookup('sparkfleet.kit.run', 'roles') }}"}
      when: lookup('sparkfleet.kit.run', 'roles') | length > 0

    - name: Finish
      ansible.builtin.import_tasks: finish.yml
