---
ansible:
  env:
    LAB_ENGINE: fake
    LAB_MACHINES: dgx-spark dgx-spark dgx-spark
scenario:
  test_sequence: [create, verify, destroy]
