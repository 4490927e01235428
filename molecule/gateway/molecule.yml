---
ansible:
  env:
    LAB_ENGINE: llamacpp
    LAB_MACHINES: current-cpu cpu current-gateway
    LAB_VARIABLES: "{sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789}}"
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
