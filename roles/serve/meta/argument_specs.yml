---
# Written by `make reference` from the schema.
argument_specs:
  main:
    short_description: Stages, then switches the host to its models' releases, and verifies or undoes them.
    options:
      sparkfleet_models:
        type: dict
        description: 'The host''s models: each name that clients ask for, with its entry.'
      sparkfleet_overrides:
        type: dict
        description: Changes to entries, merged key by key.
      sparkfleet_api_key:
        type: str
        description: The engines' key. Made on the host if not given.
        no_log: true
      sparkfleet_on_demand_limit:
        type: int
        description: The most on-demand models that run on a host at once. By default, what fits.
      sparkfleet_batch_size:
        type: str
        description: 'How many replicas of a model switch together after its canaries: a number or a share.'
      sparkfleet_soak_seconds:
        type: float
        description: How long a canary must keep serving before the others follow.
      sparkfleet_canary_hours:
        type: float
        description: How long a like host must have served a release before a host with a healthy one takes it.
      sparkfleet_retry:
        type: bool
        description: Try a quarantined release again. Give it with `-e`.
      sparkfleet_allow_outage:
        type: bool
        description: Restart the last healthy replica although another is down.
      sparkfleet_allow_dgx_update:
        type: bool
        description: Consent to `sparkfleet update-os` on DGX OS.
      sparkfleet_lock_minutes:
        type: int
        description: When the lock of a rollout that has gone silent expires.
      sparkfleet_upgrade_gate:
        type: dict
        description: Benchmark each canary of an upgrade before and after, and undo a slower release.
      sparkfleet_hooks:
        type: dict
        description: Files of your own tasks around each switch, absolute or relative to the fleet folder.
