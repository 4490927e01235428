---
ansible:
  env:
    LAB_ENGINE: llamacpp
    LAB_MACHINES: rtx-5090 rtx-5090 gateway
    LAB_VARIABLES: "{sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789},
      sparkfleet_overrides: {smol: {args: {device: none}}}}"
scenario:
  test_sequence: [create, verify, destroy]
