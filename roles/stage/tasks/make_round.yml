---
- name: Make
  tags: [reported]
  block:
    - name: Share the images that are to be patched
      sparkfleet.kit.job: {name: share}
      when: lookup('sparkfleet.kit.run', 'making') and lookup('sparkfleet.kit.run', 'shares')

    - name: Take an image from Docker, or run its patches
      sparkfleet.kit.job: {name: make}
      when: lookup('sparkfleet.kit.run', 'makes')
  rescue:
    - name: Stop the run
      sparkfleet.kit.turn: {rescued: true}
      tags: [always]

- name: Pin what was made, and plan with it  # noqa: run-once[task]
  sparkfleet.kit.plan: {step: adopt}
  run_once: true
  when: lookup('sparkfleet.kit.run', 'making') and not ansible_check_mode
