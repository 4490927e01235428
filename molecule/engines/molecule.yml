---
ansible:
  env:
    LAB_ENGINE: ollama
    LAB_MACHINES: rtx-5090
    LAB_VARIABLES: >-
      {sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789}, sparkfleet_open_to_lan: true}
scenario:
  test_sequence: [create, verify, destroy]
