---
- name: Prepare
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fetch the libraries that the controller installs
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, wheels]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
