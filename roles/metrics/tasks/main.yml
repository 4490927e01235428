---
# For use alone. site.yml plans once for all roles, and calls apply.yml.
- name: Plan
  ansible.builtin.import_role: {name: sparkfleet.kit.plan, rolespec_validate: false}
  vars: {plan_scope: metrics}

- name: Prepare
  ansible.builtin.include_tasks: "{{ role_path }}/../../playbooks/tasks/prepare.yml"
  when: lookup('sparkfleet.kit.run', 'roles') | length > 0

- name: Publish
  ansible.builtin.include_tasks: "{{ role_path }}/../../playbooks/tasks/publish.yml"
  when: lookup('sparkfleet.kit.run', 'publishes')
