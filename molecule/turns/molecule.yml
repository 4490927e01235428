---
ansible:
  env:
    LAB_ENGINE: fake
    LAB_MACHINES: cpu cpu
  playbooks: {converge: ../../site.yml}
