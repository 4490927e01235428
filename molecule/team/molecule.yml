---
ansible:
  env:
    LAB_ENGINE: llamacpp
    LAB_MACHINES: current-cpu gateway
    LAB_VARIABLES: "{sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789}}"
scenario:
  test_sequence: [create, verify, destroy]
