---
ansible:
  env:
    LAB_ENGINE: llamacpp
    LAB_MACHINES: cpu
  playbooks: {converge: ../../site.yml}
scenario:
  test_sequence: [create, converge, verify, destroy]
