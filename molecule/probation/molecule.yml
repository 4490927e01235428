---
ansible:
  env:
    LAB_ENGINE: fake
    LAB_MACHINES: cpu cpu gateway
    LAB_VARIABLES: "{sparkfleet_gateway_keys: {ann: sk-labOnlyKeyOfAnn0123456789},
      sparkfleet_webhook: 'http://10.213.77.2:8080/hook-with-a-secret-path'}"
scenario:
  test_sequence: [create, verify, destroy]
