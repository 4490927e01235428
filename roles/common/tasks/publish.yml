---
# Each step is done on every host before the next, because they depend on each other.
- name: Publish proxies and relays
  sparkfleet.kit.publish: {services: [proxy, relay]}

- name: Publish connectors
  sparkfleet.kit.publish: {services: [connector]}

- name: Prove that clients get through
  sparkfleet.kit.publish: {services: [proxy, connector, relay], prove: true}
