---
ansible:
  env:
    LAB_ENGINE: fake
    # The second and the third have Docker's two image stores.
    LAB_MACHINES: current-cpu current-cpu older-cpu cpu --cache
