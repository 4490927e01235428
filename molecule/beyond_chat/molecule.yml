---
ansible:
  env:
    LAB_ENGINE: vllm
    LAB_MACHINES: cpu
    LAB_VARIABLES: >-
      {sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789}, sparkfleet_open_to_lan: true}
scenario:
  test_sequence: [create, verify, destroy]
