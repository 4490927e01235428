---
- name: Check the link to the other nodes
  sparkfleet.kit.job: {name: prove_link}
  when: "'prove_link' in lookup('sparkfleet.kit.run', 'jobs')"

- name: Remove the images and weights that no kept release needs
  sparkfleet.kit.job: {name: make_room}
  when: "'make_room' in lookup('sparkfleet.kit.run', 'jobs')"

- name: Pull images by digest
  sparkfleet.kit.job: {name: pull}
  when: "'pull' in lookup('sparkfleet.kit.run', 'jobs')"
  tags: [image]

# Before the weights, so that a wrong flag costs no download.
- name: Have the new image read the arguments
  sparkfleet.kit.job: {name: rehearse}
  when: "'rehearse' in lookup('sparkfleet.kit.run', 'jobs')"

- name: Fetch weights
  sparkfleet.kit.job: {name: weights}
  when: "'weights' in lookup('sparkfleet.kit.run', 'jobs')"
  tags: [weights]
