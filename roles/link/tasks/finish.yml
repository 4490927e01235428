---
# When the role is used alone. site.yml does this in a later play.
- name: Check the link
  sparkfleet.kit.job: {name: prove_link}
  when: lookup('sparkfleet.kit.run', 'link_peers') | length > 0
