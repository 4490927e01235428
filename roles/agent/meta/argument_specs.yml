---
# Written by `make reference` from the schema.
argument_specs:
  main:
    short_description: Installs sparkfleet-host and the units with which a host runs and recovers its servers.
    options:
      sparkfleet_probation_hours:
        type: float
        description: How long a new release is on probation. 0 turns that off.
      sparkfleet_webhook:
        type: str
        description: Gets the host's own events as JSON. Keep it in Ansible Vault.
