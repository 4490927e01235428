---
# One job drains, stops, starts, verifies and admits, or else restores the last good release.
# Those are not tasks, because the host has to finish them even if the controller dies.
- name: Switch and verify
  sparkfleet.kit.job: {name: switch}
