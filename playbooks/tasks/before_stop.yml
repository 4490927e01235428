---
- name: Ask the replicas outside the limit whether they are serving
  sparkfleet.kit.inspect: {survey: true}
  delegate_to: "{{ item }}"
  loop: "{{ lookup('sparkfleet.kit.run', 'bystanders') }}"

- name: Warn of the models that will have no replica
  sparkfleet.kit.turn: {warn: "{{ lookup('sparkfleet.kit.run', 'outage') }}"}

# The command sets stop_asks on a terminal. A script is only warned.
- name: Ask whether to go on
  ansible.builtin.pause: {prompt: Type yes to stop it all the same}
  register: stop_answer
  when: stop_asks | default(false) and lookup('sparkfleet.kit.run', 'outage') != ""

- name: Stop nothing
  sparkfleet.kit.turn: {failure: "nothing was stopped, as you did not answer yes."}
  when: stop_answer is not skipped and stop_answer.user_input | trim | lower not in ['y', 'yes']
