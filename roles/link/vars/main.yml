---
link_steps: "{{ lookup('sparkfleet.kit.run', 'steps', 'link') }}"
