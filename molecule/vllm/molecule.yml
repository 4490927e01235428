---
ansible:
  env:
    LAB_ENGINE: vllm
    LAB_DEFAULT_SYSTEM: current
    LAB_MACHINES: cpu gateway
    LAB_VARIABLES: "{sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789}, sparkfleet_open_to_lan: true}"
  playbooks: {converge: ../../site.yml}
