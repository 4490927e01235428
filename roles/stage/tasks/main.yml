---
# For use alone. site.yml plans once for all roles, and calls apply.yml.
- name: Stage
  tags: [stage]
  block:
    - name: Find what the host lacks
      ansible.builtin.import_role: {name: sparkfleet.kit.plan, rolespec_validate: false}
      vars: {plan_scope: stage}

    - name: Install sparkfleet-host, which runs the jobs
      ansible.builtin.include_role: {name: sparkfleet.kit.agent, tasks_from: apply}
      when: "'agent' in lookup('sparkfleet.kit.run', 'roles')"

    - name: Make images
      ansible.builtin.import_tasks: make_alone.yml

    - name: Fetch and rehearse
      ansible.builtin.include_tasks: apply.yml
      when: lookup('sparkfleet.kit.run', 'jobs') | length > 0
