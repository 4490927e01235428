"""Writes what follows from the code: the reference of variables and commands, and the roles' files."""

import argparse
from pathlib import Path
from typing import NamedTuple

import yaml
from ansible_collections.sparkfleet.kit.plugins.module_utils.contract.words import FreeForm
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.catalog import recipe_schema
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import commands
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.record import HOSTS, Command, Topic
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import schema
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.prepare import roles

from . import role_tasks
from .common import ROOT


class About(NamedTuple):
    summary: str
    # Of docs/.
    page: str


# Every public role. The preparing ones have a record that says it.
ROLES = {
    "plan": About(
        "Checks the inventory, inspects each host once, and decides what it needs. Changes no host.", "architecture"
    ),
    **{name: About(role.summary, role.page) for name, role in roles.ROLES.items()},
    "stage": About("Pulls images, has them read the arguments, and fetches weights. Stops nothing.", "models"),
    "serve": About("Stages, then switches the host to its models' releases, and verifies or undoes them.", "rollouts"),
    "controller": About("Makes a host deploy the fleet from Git, and gives it a login on the other hosts.", "gitops"),
}
NOTICE = "Written by `make reference` from the schema."
RETURNS = (
    "It sets no fact or variable. Its tasks report `changed` where they changed the host, and fail with the cause.\n"
    "Later tasks can read what it decided with the lookup `sparkfleet.kit.run`, which `ansible-doc` describes."
)
ABOUT_COMMANDS = """\
A command exits 0 for success, 1 for a failure or a check that did not pass, and 2 for bad input. It works from any
folder inside a fleet. Those that work on hosts are also playbooks, such as `sparkfleet.kit.rollback`.

The commands that read the inventory take these flags, and `-K` if they log in to hosts:"""
SHARED_FLAGS = [each.names for each in HOSTS]
TYPES = {"boolean": "bool", "integer": "int", "number": "float", "array": "list", "object": "dict", "string": "str"}
SECRETS = (
    "api_key",
    "hf_token",
    "registries",
    "gateway_keys",
    "issued_keys",
    "gateway_certificate_key",
    "tokios",
    "gitops",
)


def _properties(model: type[schema.Strict], role: str = "") -> FreeForm:
    found = model.model_json_schema()["properties"]
    return {name: each for name, each in found.items() if not role or each["role"] == role}


def _type(entry: FreeForm) -> str:
    return TYPES[entry.get("anyOf", [entry])[0].get("type", "object")]


def _table(properties: FreeForm, prefix: str = "") -> str:
    lines = ["| Name | Type | Default | Meaning |", "|---|---|---|---|"]
    for name, entry in properties.items():
        default = entry.get("default")
        shown = (
            "" if default in (None, {}, []) else f"`{str(default).lower() if isinstance(default, bool) else default}`"
        )
        lines.append(f"| `{prefix}{name}` | {_type(entry)} | {shown} | {entry['description']} |")
    return "\n".join(lines) + "\n"


def _variables_page() -> str:
    parts = [f"# Variables\n\n<!-- {NOTICE} -->\n\nAny other variable that starts with `sparkfleet_` is an error.\n"]
    sections: dict[str, type[schema.Strict]] = {
        "A model's entry": schema.Entry,
        "checks": schema.Check,
        "timeouts": schema.Timeouts,
    }
    sections |= {"watchdog": schema.Watchdog, "A registry": schema.Registry, "A key": schema.Key}
    sections |= {
        "tokios": schema.Tokios,
        "A Tokios program": schema.Program,
        "tunnel": schema.Tunnel,
        "gitops": schema.GitOps,
        "geometry": schema.Geometry,
        "link": schema.Link,
        "upgrade_gate": schema.UpgradeGate,
        "hooks": schema.Hooks,
    }
    parts += [f"## Hosts\n\n{_table(_properties(schema.Settings), schema.PREFIX)}"]
    parts += [f"## {title}\n\n{_table(_properties(model))}" for title, model in sections.items()]
    return "\n".join(parts)


def _command_section(command: Command, words: str) -> str:
    parser = argparse.ArgumentParser(prog=words, add_help=False)
    for argument in command.arguments:
        argument.add_to(parser)
    rows = []
    for action in parser._actions:
        if tuple(action.option_strings) in SHARED_FLAGS:
            continue
        value = "" if action.nargs == 0 else action.metavar or "\\|".join(action.choices or [action.dest.upper()])
        rows.append(
            f"| `{' '.join(filter(None, [', '.join(action.option_strings), str(value)]))}` | {action.help or ''} |"
        )
    table = ["| Argument | Meaning |", "|---|---|", *rows, ""] if rows else []
    about = f"{command.help[0].upper()}{command.help[1:]}."
    parts = [f"### {words}", "", about, "", "```sh", command.example, "```", "", *table]
    return "\n".join([*parts, *(_command_section(each, f"{words} {each.name}") for each in command.actions)])


def _commands_page() -> str:
    shared = [f"| `{', '.join(each.names)}` | {each.settings['help']} |" for each in HOSTS]
    parts = [f"# Commands\n\n<!-- {NOTICE} -->\n\n{ABOUT_COMMANDS}\n", "| Flag | Meaning |", "|---|---|", *shared, ""]
    for topic in Topic:
        parts.append(f"## {topic}\n")
        parts += [_command_section(each, f"sparkfleet {each.name}") for each in commands() if each.topic == topic]
    return "\n".join(parts)


def _page_of(role: str) -> Path:
    return next(ROOT.glob(f"docs/*/{ROLES[role].page}.md")).relative_to(ROOT)


def _argument_spec(role: str) -> str:
    options = {
        schema.PREFIX + name: {"type": _type(entry), "description": entry["description"]}
        | ({"no_log": True} if name in SECRETS else {})
        for name, entry in _properties(schema.Settings, role).items()
    }
    main = {"short_description": ROLES[role].summary, "options": options}
    return f"---\n# {NOTICE}\n" + yaml.safe_dump({"argument_specs": {"main": main}}, sort_keys=False, width=150)


def _readme(role: str) -> str:
    play = f"- hosts: all\n  become: true\n  gather_facts: false\n  roles: [sparkfleet.kit.{role}]"
    summary, page = ROLES[role]
    own = _properties(schema.Settings, role)
    text = f"# sparkfleet.kit.{role}\n\n<!-- {NOTICE} -->\n\n{summary}\n"
    text += f"Its tag is `{role}`. See [{page}](../../{_page_of(role)}).\n"
    return f"{text}\n```yaml\n{play}\n```\n\n{RETURNS}\n" + (f"\n{_table(own, schema.PREFIX)}" if own else "")


def files() -> dict[Path, str]:
    found = {
        ROOT / "docs/reference/variables.md": _variables_page(),
        ROOT / "docs/reference/commands.md": _commands_page(),
        ROOT / "docs/recipe.schema.json": recipe_schema(),
    }
    for role in ROLES:
        found[ROOT / "roles" / role / "meta/argument_specs.yml"] = _argument_spec(role)
        found[ROOT / "roles" / role / "README.md"] = _readme(role)
    return found | role_tasks.files()


if __name__ == "__main__":
    for path, content in files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
