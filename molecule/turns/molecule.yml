---
ansible:
  env:
    LAB_ENGINE: fake
    LAB_MACHINES: cpu current-cpu
  playbooks: {converge: ../../site.yml}
