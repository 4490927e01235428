---
# Installs common_steps.packages with apt, from the vendor's repository if the steps name one.
- name: Say what a real run would install
  ansible.builtin.debug: {msg: "Would install {{ common_steps.packages | join(', ') }}"}
  changed_when: true
  when: ansible_check_mode

- name: Install
  when: not ansible_check_mode
  environment: "{{ common_steps.environment }}"
  block:
    - name: Add the vendor's repository
      when: common_steps.repository.add | default(false)
      block:
        - name: Make the folder for apt's keys
          ansible.builtin.file: {path: /etc/apt/keyrings, state: directory, mode: "0755"}

        - name: Fetch the repository's key
          ansible.builtin.get_url:
            url: "{{ common_steps.repository.key_url }}"
            dest: "{{ common_steps.repository.key }}"
            mode: "0644"
            force: true

        - name: Write the repository's entry
          ansible.builtin.copy: {dest: "{{ common_steps.repository.path }}", content: "{{ common_steps.repository.content }}", mode: "0644"}

    - name: Leave the host's own entry as the only one
      ansible.builtin.file: {path: "{{ common_steps.repository.path }}", state: absent}
      when: not common_steps.repository.add | default(true)

    - name: Update the package lists
      ansible.builtin.apt: {update_cache: true, update_cache_retries: 3, lock_timeout: 600}

    # apt reads a pin only in the transactions after the one that installs it.
    - name: Pin the branch
      ansible.builtin.apt: {name: "{{ common_steps.pin }}", lock_timeout: 600}
      when: common_steps.pin is defined

    - name: Remove conflicting packages
      ansible.builtin.apt: {name: "{{ common_steps.conflicts }}", state: absent, lock_timeout: 600}
      when: common_steps.conflicts | default([]) | length > 0

    # The plan comes here only if what is installed will not do, so this is no standing upgrade.
    - name: Install packages  # noqa: package-latest
      ansible.builtin.apt:
        name: "{{ common_steps.packages }}"
        state: latest
        lock_timeout: 600
        install_recommends: "{{ common_steps.recommends | default(omit) }}"
