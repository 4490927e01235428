---
- name: Make a virtual environment
  ansible.builtin.command: {argv: [python3, -m, venv, "{{ controller_venv }}"], creates: "{{ controller_venv }}/bin/pip"}

- name: Copy this version of sparkfleet
  ansible.builtin.copy: {src: "{{ controller_steps.wheel }}", dest: "{{ controller_venv }}/", mode: "0644"}
  diff: false

# The lock keeps it from changing under a rollout.
- name: Install it, with its libraries
  ansible.builtin.command:
    argv: "{{ ['flock', controller_home, controller_venv ~ '/bin/pip', 'install'] + controller_steps.pip_options
      + [controller_venv ~ '/' ~ controller_steps.wheel | basename] }}"
  environment: "{{ controller_steps.install.environment }}"
  register: controller_pip
  changed_when: "'Successfully installed' in controller_pip.stdout"

- name: Write the settings and the hosts' keys
  ansible.builtin.copy: {dest: "{{ item.path }}", content: "{{ item.content }}", owner: "{{ controller_user }}", mode: "0600"}
  loop: "{{ controller_steps.own_files }}"
  loop_control: {label: "{{ item.path }}"}

- name: Write the webhook's address
  ansible.builtin.copy:
    dest: "{{ controller_home }}/webhook"
    content: "{{ sparkfleet_gitops.webhook | default('', true) }}\n"
    owner: "{{ controller_user }}"
    mode: "0400"
  no_log: true

- name: Copy the vault's password
  ansible.builtin.copy:
    src: "{{ controller_steps.vault_password_file }}"
    dest: "{{ controller_home }}/vault-password"
    owner: "{{ controller_user }}"
    mode: "0400"
  no_log: true
  when: controller_steps.vault_password_file != ""

- name: Show the controller's public key
  sparkfleet.kit.turn:
    say: "Give this key access to the repository, and for upgrades write access: {{ controller_account.ssh_public_key }}"
