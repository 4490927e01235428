---
ansible:
  env:
    LAB_ENGINE: llamacpp
    LAB_MACHINES: older-cpu current-cpu older-cpu
scenario:
  test_sequence: [create, verify, destroy]
