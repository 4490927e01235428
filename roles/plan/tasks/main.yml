---
- name: Check the inventory  # noqa: run-once[task]
  sparkfleet.kit.plan:
    step: check
    mode: "{{ plan_mode }}"
    scope: "{{ plan_scope }}"
    upgrade: "{{ plan_upgrade }}"
    options: "{{ plan_options }}"
    locked: "{{ plan_locked | bool }}"
  run_once: true

- name: Inspect hosts
  sparkfleet.kit.inspect:

- name: Decide what each host needs  # noqa: run-once[task]
  sparkfleet.kit.plan: {step: "{{ plan_mode if plan_mode in ['doctor', 'status', 'preview', 'controller'] else 'decide' }}"}
  run_once: true
