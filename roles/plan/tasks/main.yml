---
# The decisions are kept on the controller, where later tasks read them with the lookup sparkfleet.kit.run.
- name: Plan
  tags: [plan]
  block:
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
      sparkfleet.kit.plan: {step: decide}
      run_once: true
