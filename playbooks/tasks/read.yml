---
- name: Read each host
  sparkfleet.kit.read: {name: "{{ read_name }}", step: read, request: "{{ read_request }}"}

- name: Show what all have read  # noqa: run-once[task]
  sparkfleet.kit.read: {name: "{{ read_name }}", step: show, request: "{{ read_request }}"}
  run_once: true
