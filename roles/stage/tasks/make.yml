---
# Two rounds, since an image from one host can be the base that another patches.
- name: Make the images that are in no registry
  ansible.builtin.include_tasks: make_round.yml
  loop: [first, second]
  loop_control: {loop_var: stage_round}

- name: Share the new images with the hosts that are about to stage them
  ansible.builtin.import_tasks: share.yml
