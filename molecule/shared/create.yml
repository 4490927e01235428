---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the lab that the scenario's molecule.yml describes
      ansible.builtin.command:
        argv: "{{ [ansible_playbook_python, '-m', 'lab', 'up', '--engine', lookup('env', 'LAB_ENGINE') or 'fake',
          '--system', lookup('env', 'LAB_SYSTEM') or lookup('env', 'LAB_DEFAULT_SYSTEM') or 'older',
          '--variables', lookup('env', 'LAB_VARIABLES') or '{}', '--machines'] + lookup('env', 'LAB_MACHINES').split() }}"
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
