---
ansible:
  env:
    LAB_ENGINE: fake
    LAB_MACHINES: current-cpu
