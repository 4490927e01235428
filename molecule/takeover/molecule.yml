---
ansible:
  env:
    LAB_ENGINE: llamacpp
    LAB_MACHINES: older-cpu older-cpu older-gateway --cache
    LAB_VARIABLES: "{sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789}, sparkfleet_memory_guard: true}"
scenario:
  test_sequence: [create, verify, destroy]
