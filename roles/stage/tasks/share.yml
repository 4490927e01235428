---
- name: Share
  tags: [reported]
  block:
    - name: Serve this host's images until the run ends
      sparkfleet.kit.job: {name: share}
      when: lookup('sparkfleet.kit.run', 'shares')
  rescue:
    - name: Stop the run
      sparkfleet.kit.turn: {rescued: true}
      tags: [always]
