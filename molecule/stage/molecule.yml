---
ansible:
  env:
    LAB_ENGINE: fake
    LAB_DEFAULT_SYSTEM: current
    LAB_MACHINES: cpu
