---
# For use alone. site.yml plans once for all roles, and calls apply.yml or hooked.yml.
- name: Serve
  tags: [serve]
  block:
    - name: Find what differs from the inventory
      ansible.builtin.import_role: {name: sparkfleet.kit.plan, rolespec_validate: false}
      vars: {plan_scope: serve}

    - name: Install sparkfleet-host, which runs the jobs
      ansible.builtin.include_role: {name: sparkfleet.kit.agent, tasks_from: apply}
      when: "'agent' in lookup('sparkfleet.kit.run', 'roles')"

    - name: Make images
      ansible.builtin.import_role: {name: sparkfleet.kit.stage, tasks_from: make_alone}

    - name: Fetch and rehearse, while the old release serves
      ansible.builtin.include_role: {name: sparkfleet.kit.stage, tasks_from: apply}
      when: lookup('sparkfleet.kit.run', 'jobs') | length > 0

    # All hosts take the same file, or two that share a model would not switch at the same time.
    - name: Switch, with hooks if any host has one
      ansible.builtin.include_tasks: "{{ 'hooked.yml' if lookup('sparkfleet.kit.run', 'has_hooks') else 'apply.yml' }}"
      when: lookup('sparkfleet.kit.run', 'switches')
