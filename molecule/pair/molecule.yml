---
ansible:
  env:
    LAB_ENGINE: vllm
    LAB_MACHINES: cpu cpu --link
scenario:
  test_sequence: [create, verify, destroy]
