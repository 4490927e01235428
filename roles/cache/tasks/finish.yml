---
# When the role is used alone. site.yml does this in a later play.
- name: Fill the cache
  sparkfleet.kit.job: {name: fill}
  when: inventory_hostname in lookup('sparkfleet.kit.run', 'hosts', 'fill')
