"""Writes the tasks that follow from the preparing roles' records: when each role's own apply.yml runs."""

from pathlib import Path
from textwrap import indent

from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import roles

from .common import ROOT

HEAD = "---\n# Written by `make reference` from the records in plugins/plugin_utils/prepare.\n"
WITH_WORK = "lookup('sparkfleet.kit.run', 'roles')"


def _run(name: str, title: str) -> str:
    return f"""\
- name: {title}
  ansible.builtin.include_role: {{name: sparkfleet.kit.{name}, tasks_from: apply}}
  when: "'{name}' in {WITH_WORK}"
"""


def _confirm() -> str:
    return f"""\
- name: Inspect again, to confirm that nothing is left to do
  sparkfleet.kit.inspect: {{confirm: "{{{{ {WITH_WORK} }}}}"}}
  when: {WITH_WORK} | length > 0
"""


def _main(name: str) -> str:
    """Return a role's tasks/main.yml."""
    plan = f"""\
- name: Inspect the host, and find what it lacks
  ansible.builtin.import_role: {{name: sparkfleet.kit.plan, rolespec_validate: false}}
  vars: {{plan_scope: {name}}}
"""
    apply = f"""\
- name: Do this role's work
  ansible.builtin.include_tasks: apply.yml
  when: "'{name}' in {WITH_WORK}"
"""
    needed = [_run(each, f"Run the role {each}, which this one needs") for each in roles.SCOPES[name] if each != name]
    tasks = [plan, *needed, apply, _confirm()]
    if (ROOT / "roles" / name / "tasks/finish.yml").exists():
        tasks.append("- name: Finish\n  ansible.builtin.import_tasks: finish.yml\n")
    block = indent("\n".join(tasks), "    ")
    purpose = "# The role's own tasks are in apply.yml. site.yml plans once for all roles, and calls that.\n"
    return f"{HEAD}{purpose}- name: Use the role {name} alone\n  tags: [{name}]\n  block:\n{block}"


def _prepare() -> str:
    """Return site.yml's tasks for one host. They are no loop, whose order Ansible takes from the first host's."""
    return HEAD + "\n".join([*(_run(name, f"Run the role {name}") for name in roles.ROLES), _confirm()])


def _tags() -> str:
    return f"""{HEAD}\
- name: Show these to --list-tags
  ansible.builtin.meta: noop
  tags: [{", ".join(roles.ROLES)}]
"""


def files() -> dict[Path, str]:
    found = {ROOT / "playbooks/tasks/prepare.yml": _prepare(), ROOT / "playbooks/tasks/role_tags.yml": _tags()}
    for name in roles.ROLES:
        steps = f"{name}_steps: \"{{{{ lookup('sparkfleet.kit.run', 'steps', '{name}') }}}}\"\n"
        found[ROOT / "roles" / name / "vars/main.yml"] = HEAD + steps
        found[ROOT / "roles" / name / "tasks/main.yml"] = _main(name)
    return found
