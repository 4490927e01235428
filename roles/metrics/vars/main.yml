---
metrics_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'metrics') }}"
