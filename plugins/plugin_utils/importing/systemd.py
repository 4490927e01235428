"""Reads a systemd service, as systemd.service(5) and systemd.exec(5) describe it."""

import re

from ..findings import BadInput
from . import holes
from .bash.machine import Command
from .bash.words import unescaped
from .documents import split_words
from .finder import Finder
from .launch import Launch
from .limits import check_count

SECTION = re.compile(r"^[ \t]*\[Service\][ \t]*$", re.MULTILINE)
_WORD = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\\.|[^\s"'\\])++|(?P<stray>\S)""")
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)'|\\.""")
_VARIABLE = re.compile(r"\$\$|\$\{([A-Za-z_]\w*)\}", re.ASCII)
_SPECIFIERS = {"%": "%", "h": holes.HOME, "t": "/run", "S": "/var/lib", "C": "/var/cache", "E": "/etc", "T": "/tmp"}


def _settings(text: str) -> dict[str, list[str]]:
    """Gives the values of each key under [Service]. An empty value drops those before it."""
    found: dict[str, list[str]] = {}
    lines = [line.strip() for line in text.splitlines() if not line.lstrip().startswith(("#", ";"))]
    section = ""
    for line in "\n".join(lines).replace("\\\n", " ").splitlines():
        key, has_value, value = (each.strip() for each in line.partition("="))
        if line.startswith("["):
            section = line
        elif section == "[Service]" and line.startswith("-"):
            raise BadInput(f"the line before {line.split()[0].partition('=')[0]} lacks its backslash. Add that.")
        elif section == "[Service]" and has_value and value:
            found.setdefault(key, []).append(re.sub(r"%([%a-zA-Z])", _specifier, value))
        elif section == "[Service]" and has_value:
            found.pop(key, None)
    return found


def _specifier(match: re.Match[str]) -> str:
    return _SPECIFIERS.get(match[1], holes.hole(holes.Kind.UNKNOWN, f"specifier_{match[1]}"))


def _words(value: str, key: str) -> list[str]:
    found: list[str] = []
    for match in _WORD.finditer(value):
        if match["stray"] in ("'", '"'):
            raise BadInput(f"a quote in {key} is never closed.")
        found.append(unescaped(_QUOTED.sub(lambda each: each[each.lastindex or 0], match[0])))
        check_count(len(found))
    return found


def _environment(settings: dict[str, list[str]], finder: Finder) -> dict[str, str]:
    lines = [word for value in settings.get("Environment", []) for word in _words(value, "Environment")]
    for name in settings.get("EnvironmentFile", []):
        path = name.removeprefix("-")
        if (text := finder.neighbours.text(path)) is None:
            finder.notes.append(
                f"the EnvironmentFile {holes.shown(path)} is on the host, and is not read. "
                "Add its variables as Environment= lines."
            )
        assignments = re.findall(r"(?m)^\w+=.*", text or "")
        lines += [" ".join(split_words(line, "EnvironmentFile")) for line in assignments]
    return {name: value for name, has_value, value in (line.partition("=") for line in lines) if has_value}


def _command(value: str, env: dict[str, str], finder: Finder) -> list[str]:
    line = value.lstrip("@-:+!")
    prefixes, words = value.removesuffix(line), _words(line, "ExecStart")
    if "@" in prefixes:
        del words[1:2]
    if ":" in prefixes:
        return words

    def value_of(match: re.Match[str]) -> str:
        return finder.budget.made(env.get(match[1], holes.unset(match[1]))) if match[1] else "$"

    found: list[str] = []
    for word in words:
        if whole := re.fullmatch(r"\$([A-Za-z_]\w*)", word):
            found += split_words(value_of(whole), "Environment")
        else:
            found.append(_VARIABLE.sub(value_of, word))
        check_count(len(found))
    finder.budget.step(len(found))
    return found


def read(text: str, finder: Finder) -> None:
    settings = _settings(text)
    if "ExecStart" not in settings:
        raise BadInput("it is a systemd unit with no ExecStart. Paste what `systemctl cat` prints.")
    env = _environment(settings, finder)
    folder = settings.get("WorkingDirectory", [holes.PWD])[-1].removeprefix("-")
    folder = holes.HOME if folder == "~" else folder
    known = {"HOME": holes.HOME} | env
    for key in ("ExecStartPre", "ExecStart", "ExecStartPost"):
        for value in settings.get(key, []):
            finder.command(Command(_command(value, known, finder), env, folder), Launch())
