---
- name: Put a question to the models
  hosts: all
  gather_facts: false
  become: true
  vars:
    read_name: ask
    read_request:
      model: "{{ ask_model | default('') }}"
      prompt: "{{ ask_prompt | default('What is the capital of France?') }}"
  tasks:
    - name: Ask
      ansible.builtin.import_tasks: tasks/read.yml
