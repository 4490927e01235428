---
# When the role is used alone. site.yml does this in a later play.
- name: Publish keys and routes, and prove that clients get through
  ansible.builtin.include_role: {name: sparkfleet.kit.common, tasks_from: publish}
  when: lookup('sparkfleet.kit.run', 'publishes')
