---
ansible:
  env:
    LAB_ENGINE: fake
    LAB_MACHINES: cpu cpu gateway
    LAB_VARIABLES: "{sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789}, sparkfleet_probation_hours: 0}"
scenario:
  test_sequence: [create, prepare, verify, destroy]
