"""Does the shell's own commands that change its state, and the two programs with which scripts write files."""

import re
from collections.abc import Callable
from dataclasses import replace

from .. import holes
from ..holes import Kind
from .arithmetic import calculate
from .conditions import Condition
from .expansion import present
from .machine import Jump, Machine, Status, Way, resolved, status_of
from .syntax import word_of
from .tokens import Assignment, Token
from .utilities import printf
from .variables import ARGUMENTS, numbered
from .words import Text

DECLARATIONS = {"export", "local", "declare", "typeset", "readonly"}
_NAME = re.compile(r"([A-Za-z_]\w*)(?:(\+?)=(.*))?", re.ASCII | re.DOTALL)
# They succeed, and change nothing that a server could notice.
_IDLE = {":", "true", "trap", "shopt", "umask", "disown", "sleep", "alias", "hash", "clear", "sync"}


def declare(machine: Machine, program: str, tokens: list[Token]) -> Status:
    """Does `export`, `local` and their like, whose assignments are not split into fields."""
    options = "x" if program == "export" else ""
    for token in tokens:
        if isinstance(token, Assignment):
            _declare_one(machine, program, options, token.name, token)
            continue
        for word in machine.expander.fields([word_of(token)]):
            if word.startswith("-"):
                options += word[1:]
            elif match := _NAME.fullmatch(word):
                assignment = Assignment("", match[1], None, bool(match[2]), (Text(match[3] or "", True),))
                _declare_one(machine, program, options, match[1], None if match[3] is None else assignment)
            elif holes.is_unknown(word):
                machine.world.notes.append(f"line {machine.line} sets variables that only the host knows.")
    return 0


def _declare_one(machine: Machine, program: str, options: str, name: str, assignment: Assignment | None) -> None:
    variables = machine.variables
    if "f" in options or "p" in options:
        return
    if assignment and assignment.elements is None:
        # `local a=$a` reads the outer variable.
        value = holes.OUTPUT if "n" in options else machine.expander.text(assignment.value)
        assignment = replace(assignment, value=(Text(value, True),))
    if program not in ("export", "readonly") and "g" not in options:
        variables.make_local(name)
    old = variables.find(name)
    variables.all[name] = replace(
        old,
        is_exported=(old.is_exported or "x" in options) and "n" not in options,
        is_associative=old.is_associative or "A" in options,
        is_integer=old.is_integer or "i" in options,
    )
    if assignment:
        machine.assign(assignment)


def _count(arguments: list[str], default: Status) -> Status:
    if not arguments:
        return default
    return int(arguments[0]) if re.fullmatch(r"[0-9]{1,9}", arguments[0]) else None


def _exit(machine: Machine, arguments: list[str]) -> Status:
    status = _count(arguments, machine.status)
    if machine.subshells or machine.doubts or machine.world.servers_started > machine.servers_before:
        raise Jump(Way.EXIT, status)
    if not status:
        machine.world.stopped_at = machine.line
        raise Jump(Way.EXIT, status)
    # Most often it insists on a token or an argument, which says nothing against the rest.
    machine.world.notes.append(
        f"with nothing set, the script gives up on line {machine.line}. It is read on from there: check the result."
    )
    return 0


def _jump(way: Way) -> Callable[[Machine, list[str]], Status]:
    def jump(machine: Machine, arguments: list[str]) -> Status:
        if way is Way.RETURN:
            raise Jump(way, _count(arguments, machine.status))
        if machine.loops:
            raise Jump(way, levels=min(_count(arguments, 1) or 1, machine.loops))
        return 0

    return jump


def _shift(machine: Machine, arguments: list[str]) -> Status:
    values, count = machine.variables.find(ARGUMENTS).values, _count(arguments, 1)
    machine.budget.step(len(values) // 20)
    if count is None:
        machine.variables.set_items(ARGUMENTS, numbered([holes.OUTPUT]))
        return None
    if count > len(values):
        return 1
    machine.variables.set_items(ARGUMENTS, numbered(values[count:]))
    return 0


def _set(machine: Machine, arguments: list[str]) -> Status:
    at = 0
    while at < len(arguments) and re.fullmatch(r"[-+][a-zA-Z]+", option := arguments[at]):
        takes_name = option.endswith("o")
        if "a" in option or (takes_name and arguments[at + 1 : at + 2] == ["allexport"]):
            machine.variables.exports_all = option.startswith("-")
        at += 1 + takes_name
    if rest := arguments[at:]:
        machine.variables.set_items(ARGUMENTS, numbered(rest[rest[0] == "--" :]))
    return 0


def _unset(machine: Machine, arguments: list[str]) -> Status:
    for word in arguments:
        name, has_index, index = word.removesuffix("]").partition("[")
        if "-f" in arguments[:1]:
            machine.functions.pop(name, None)
        elif has_index:
            key, items = machine.expander.key(name, (Text(index),)), machine.variables.find(name).items
            machine.variables.set_items(name, {each: value for each, value in items.items() if each != key})
        else:
            machine.variables.all.pop(name, None)
    return 0


def _names_and_options(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Sorts the arguments of `read`."""
    names, options, words = [], {}, iter(arguments)
    for word in words:
        if not word.startswith("-"):
            names.append(word)
        elif word[-1] in "adinNptu":
            options[word[-1]] = next(words, "")
    if "a" in options:
        names = [options["a"]]
    return list(filter(str.isidentifier, names)) or ["REPLY"], options


def _read(machine: Machine, arguments: list[str]) -> Status:
    names, options = _names_and_options(arguments)
    if machine.stdin is None or holes.is_unknown(machine.stdin) or set(options) & set("nNu") or options.get("d"):
        # At a prompt, the default is what pressing Enter gives.
        kind = Kind.UNSET if machine.stdin is None else Kind.UNKNOWN
        for name in names:
            machine.variables.set_items(name, numbered([holes.hole(kind, name)]))
        return None
    machine.budget.reserve(len(machine.stdin) // 100)
    if "d" in options:
        line, ending, machine.stdin = machine.stdin, "", ""
    else:
        line, ending, machine.stdin = machine.stdin.partition("\n")
    _distribute(machine, line, names, is_array="a" in options)
    return int(not ending)


def _distribute(machine: Machine, line: str, names: list[str], is_array: bool) -> None:
    """Gives each name a field of the line, and the last name the rest."""
    line = line.strip("".join(filter(str.isspace, machine.expander.separators)))
    if is_array:
        fields = [text for text, _ in machine.expander.cut(line)]
        machine.variables.set_items(names[0], numbered(fields if fields[-1] else fields[:-1]))
        return
    fields = [text for text, _ in machine.expander.cut(line, len(names) - 1)] if names[1:] else [line]
    for at, name in enumerate(names):
        machine.variables.set(name, "".join(fields[at : at + 1]))


def _mapfile(machine: Machine, arguments: list[str]) -> Status:
    text = holes.OUTPUT if machine.stdin is None or arguments[:-1] != ["-t"] else machine.stdin
    machine.variables.set_items("".join(arguments[-1:]) or "MAPFILE", numbered(text.splitlines()))
    return 0


def _getopts(machine: Machine, arguments: list[str]) -> Status:
    variables = machine.variables
    if not any(word.startswith("-") for word in (arguments[2:] or variables.find(ARGUMENTS).values)[:1]):
        return 1
    for name in (*arguments[1:2], "OPTARG", "OPTIND"):
        variables.set(name, holes.undecided(machine.line))
    return None


def _let(machine: Machine, arguments: list[str]) -> Status:
    number = calculate(",".join(arguments), machine.variables)
    return None if number is None else int(not number)


def _test(machine: Machine, arguments: list[str]) -> Status:
    return status_of(Condition.of_arguments(present(arguments), machine.expander).decide())


def _cd(machine: Machine, arguments: list[str]) -> Status:
    path = next((each for each in arguments if not re.fullmatch(r"-[-LP]", each)), holes.HOME)
    machine.variables.set("PWD", holes.PWD if path == "-" else machine.budget.made(resolved(machine.folder, path)))
    return 0


def _pwd(machine: Machine, _: list[str]) -> Status:
    machine.write(f"{machine.folder}\n")
    return 0


def _printf(machine: Machine, arguments: list[str]) -> Status:
    is_to_variable = arguments[:1] == ["-v"] and len(arguments) > 2
    text = printf(arguments[2:] if is_to_variable else arguments, "")
    text = holes.OUTPUT if text is None else text
    if is_to_variable:
        machine.variables.set(arguments[1], machine.budget.made(text))
    else:
        machine.write(text)
    return 0


def _cat(machine: Machine, arguments: list[str]) -> Status:
    files = machine.world.files
    for path in arguments or ["-"]:
        text = machine.stdin if path == "-" else files.get(resolved(machine.folder, path))
        machine.write(holes.OUTPUT if text is None else text)
    return None if arguments else 0


def _tee(machine: Machine, arguments: list[str]) -> Status:
    text, files = machine.stdin or "", machine.world.files
    for path in (resolved(machine.folder, each) for each in arguments if not each.startswith("-")):
        files[path] = machine.budget.made((files.get(path, "") if arguments[0] == "-a" else "") + text)
    machine.write(text)
    return 0


BUILTINS: dict[str, Callable[[Machine, list[str]], Status]] = {
    **dict.fromkeys(_IDLE, lambda machine, arguments: 0),
    "false": lambda machine, arguments: 1,
    "[": lambda machine, arguments: _test(machine, arguments[:-1]),
    "test": _test,
    "exit": _exit,
    "return": _jump(Way.RETURN),
    "break": _jump(Way.BREAK),
    "continue": _jump(Way.CONTINUE),
    "shift": _shift,
    "set": _set,
    "unset": _unset,
    "read": _read,
    "mapfile": _mapfile,
    "readarray": _mapfile,
    "getopts": _getopts,
    "let": _let,
    "cd": _cd,
    "pushd": _cd,
    "popd": lambda machine, arguments: _cd(machine, ["-"]),
    "pwd": _pwd,
    "printf": _printf,
    "cat": _cat,
    "tee": _tee,
}
