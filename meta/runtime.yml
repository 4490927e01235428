---
requires_ansible: ">=2.19.0"
plugin_routing:
  action:
    gate: {redirect: sparkfleet.kit.turn}
  modules:
    gate: {redirect: sparkfleet.kit.turn}
