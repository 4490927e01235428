"""The command sparkfleet. It exits 0 for success, 1 for a check that failed, and 2 for bad input."""

import argparse
import os
import sys
import textwrap
from importlib import metadata

from .. import kit
from ..findings import BadInput, nearest
from ..tables import WIDTH, printable
from . import (
    clients,
    completion,
    examine,
    fleet_folder,
    gitops,
    hosts,
    init,
    keys,
    looking,
    measure,
    models,
    operating,
    pinning,
    plan,
    playbooks,
)
from .record import Topic

# Within each topic, in the order of --help.
_MODULES = (init, looking, plan, operating, hosts, pinning, gitops, models, measure, keys, clients, examine, completion)
COMMANDS = [command for module in _MODULES for command in module.COMMANDS]


def _version() -> str:
    try:
        number = metadata.version("sparkfleet")
    except metadata.PackageNotFoundError:
        number = "(not installed)"
    return f"sparkfleet {number}, from {kit.ROOT}"


def _overview() -> str:
    parts = ["Verified model endpoints on Sparks and RTX machines. If something is wrong, begin with `status`."]
    for topic in Topic:
        rows = [f"  {each.name:<12}{each.help}" for each in COMMANDS if each.topic == topic]
        parts.append("\n".join([f"{topic}:", *(textwrap.fill(row, WIDTH, subsequent_indent=" " * 14) for row in rows)]))
    return "\n\n".join([*parts, "`sparkfleet COMMAND --help` gives a command's flags and an example."])


def parser() -> argparse.ArgumentParser:
    """Build the parser of all commands from their records."""
    top = argparse.ArgumentParser(
        prog="sparkfleet",
        usage="sparkfleet COMMAND ...",
        description=_overview(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=_version())
    commands = top.add_subparsers(prog="sparkfleet", metavar="COMMAND", required=True, help=argparse.SUPPRESS)
    for command in COMMANDS:
        command.add_to(commands)
    if "_ARGCOMPLETE" in os.environ:
        completion.answer(top, [action for below in commands.choices.values() for action in below._actions])
    return top


def _parse(words: list[str]) -> argparse.Namespace:
    """Parse a command line, with a suggestion for a mistyped command or flag."""
    top, names = parser(), [each.name for each in COMMANDS]
    if not words:
        top.print_help(sys.stderr)
        raise SystemExit(2)
    if not words[0].startswith("-") and words[0] not in names:
        raise BadInput(f"there is no command {words[0]}. {nearest(words[0], names, 'See `sparkfleet --help`.')}")
    options, rest = top.parse_known_args(words)
    for word in rest:
        if word.startswith("-") or "hosts" not in options:
            advice = nearest(word, options.flags, "See its --help.") if word.startswith("-") else "See its --help."
            raise BadInput(f"`sparkfleet {words[0]}` does not take {word}. {advice}")
        # argparse takes only the hosts that stand together.
        options.hosts = [*options.hosts, word]
    if getattr(options, "hosts", None):
        if options.limit:
            raise BadInput("name the hosts either as words or with --limit, not both.")
        options.limit = ",".join(options.hosts)
    return options


def main(argv: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        options = _parse(sys.argv[1:] if argv is None else argv)
        if "inventory" in options and not options.inventory:
            fleet_folder.enter()
        return int((options.record.run or playbooks.run)(options))
    except BadInput as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has all that it wants, as with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
