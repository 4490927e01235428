"""Adds and removes a host's line in an inventory's text. Everything else stays, comments too."""

import json
import re
import shlex
from collections.abc import Iterator

import yaml
from yaml import Node

from ..findings import BadInput


def _child(node: Node | None, key: str) -> tuple[Node | None, Node | None]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((pair for pair in pairs if pair[0].value == key), (None, None))


def _host_lists(node: Node | None, depth: int = 0) -> Iterator[tuple[str, Node, Node | None]]:
    """Yield each group that has the key hosts: its name, that key and its value."""
    for name, group in node.value if isinstance(node, yaml.MappingNode) and depth < 32 else []:
        key, hosts = _child(group, "hosts")
        if key:
            yield name.value, key, hosts
        yield from _host_lists(_child(group, "children")[1], depth + 1)


def _members(text: str) -> set[tuple[str, str]] | None:
    try:
        lists = list(_host_lists(yaml.compose(text, yaml.SafeLoader)))
    except yaml.YAMLError:
        return None
    return {
        (group, key.value) for group, _, hosts in lists if isinstance(hosts, yaml.MappingNode) for key, _ in hosts.value
    }


def _end(lines: list[str], key: Node) -> int:
    """Find the line after a key's value, which is all that is indented further. Comments after it are not its own."""
    end = key.start_mark.line + 1
    for number in range(end, len(lines)):
        if (text := lines[number].lstrip()) and not text.startswith("#"):
            if len(lines[number]) - len(text) <= key.start_mark.column:
                break
            end = number + 1
    return int(end)


def _plain(value: str) -> str:
    is_safe = re.fullmatch(r"\w[\w.-]*", value, re.ASCII) and yaml.safe_load(value) == value
    return value if is_safe else json.dumps(value)


def _yaml_with(text: str, group: str, host: str, variables: dict[str, str]) -> str | None:
    if (before := _members(text)) is None:
        return None
    values = ", ".join(f"{name}: {_plain(value)}" for name, value in variables.items())
    entry, lines = f"{_plain(host)}: {{{values}}}", text.split("\n")
    for name, key, hosts in _host_lists(yaml.compose(text, yaml.SafeLoader)):
        if name != group:
            continue
        if isinstance(hosts, yaml.MappingNode) and hosts.flow_style:
            at = text.index("{", hosts.start_mark.index) + 1
            changed = f"{text[:at]}{entry}{', ' if hosts.value else ''}{text[at:]}"
        else:
            column = (
                hosts.value[0][0].start_mark.column
                if isinstance(hosts, yaml.MappingNode)
                else key.start_mark.column + 2
            )
            lines.insert(_end(lines, key), " " * column + entry)
            changed = "\n".join(lines)
        return changed if _members(changed) == before | {(group, host)} else None
    return None


def _ini_with(text: str, group: str, host: str, variables: dict[str, str]) -> str | None:
    lines, section, at = text.split("\n"), "", 0
    for number, line in enumerate(lines):
        section = found[1] if (found := re.match(r"\s*\[([^]]+)\]", line)) else section
        at = number + 1 if section == group and line.strip()[:1] not in ("", "#", ";") else at
    lines.insert(at, " ".join([host, *(f"{name}={shlex.quote(value)}" for name, value in variables.items())]))
    return "\n".join(lines) if at else None


def with_host(text: str, group: str, host: str, variables: dict[str, str]) -> str | None:
    """Add a host to a group. The result is None if this text has no list of its hosts that can be added to."""
    return (_yaml_with if _is_yaml(text) else _ini_with)(text, group, host, variables)


def _is_yaml(text: str) -> bool:
    try:
        return isinstance(yaml.compose(text, yaml.SafeLoader), yaml.MappingNode)
    except yaml.YAMLError:
        return False


def without_host(text: str, host: str) -> str:
    """Take a host out of every group in this text."""
    if _is_yaml(text):
        return _yaml_without(text, host)
    return "\n".join(line for line in text.split("\n") if not re.match(rf"\s*{re.escape(host)}(:\d+)?(\s|$)", line))


def _yaml_without(text: str, host: str) -> str:
    lines = text.split("\n")
    keys = [key for _, _, hosts in _host_lists(yaml.compose(text, yaml.SafeLoader)) if (key := _child(hosts, host)[0])]
    gone = {number for key in keys for number in range(key.start_mark.line, _end(lines, key))}
    changed = "\n".join(line for number, line in enumerate(lines) if number not in gone)
    shares_a_line = any(lines[key.start_mark.line][: key.start_mark.column].strip() for key in keys)
    if shares_a_line or _members(changed) != {each for each in _members(text) or () if each[1] != host}:
        raise BadInput(f"{host} shares a line or an anchor with others. Give it lines of its own, and run this again.")
    return changed
