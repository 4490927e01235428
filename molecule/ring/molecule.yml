---
ansible:
  env:
    LAB_ENGINE: fake
    LAB_MACHINES: cpu cpu cpu
scenario:
  test_sequence: [create, verify, destroy]
