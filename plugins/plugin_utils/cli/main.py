"""The command sparkfleet. It exits 0 for success, 1 for a check that failed, and 2 for bad input."""

import argparse
import os
import sys
import textwrap
from collections.abc import Iterator
from importlib import import_module

from .. import kit
from ..findings import BadInput, nearest
from ..tables import WIDTH, printable
from . import fleet_folder, playbooks
from .record import Command, Topic

# Within each topic, in the order of --help.
_MODULES = (
    *("looking", "init", "plan", "operating", "hosts", "pinning", "gitops"),
    *("models", "measure", "keys", "clients", "examine", "completion"),
)


def commands() -> Iterator[Command]:
    """Yield every command. A module is imported only when it is reached, so that the everyday ones start fast."""
    for name in _MODULES:
        yield from import_module(f".{name}", __package__).COMMANDS


def _version() -> str:
    from importlib import metadata

    try:
        number = metadata.version("sparkfleet")
    except metadata.PackageNotFoundError:
        number = "(not installed)"
    return f"sparkfleet {number}, from {kit.ROOT}"


def _overview() -> str:
    parts = ["Verified model endpoints on Sparks and RTX machines. If something is wrong, begin with `status`."]
    for topic in Topic:
        rows = [f"  {each.name:<12}{each.help}" for each in commands() if each.topic == topic]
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
    below = top.add_subparsers(prog="sparkfleet", metavar="COMMAND", required=True, help=argparse.SUPPRESS)
    for command in commands():
        command.add_to(below)
    if "_ARGCOMPLETE" in os.environ:
        from . import completion

        completion.answer(top, [action for each in below.choices.values() for action in each._actions])
    return top


def _parser_for(words: list[str]) -> argparse.ArgumentParser:
    """Build a parser of the one command that the words name, or else of all."""
    if not words or words[0].startswith("-"):
        return parser()
    if not (command := next((each for each in commands() if each.name == words[0]), None)):
        advice = nearest(words[0], [each.name for each in commands()], "See `sparkfleet --help`.")
        raise BadInput(f"there is no command {words[0]}. {advice}")
    top = argparse.ArgumentParser(prog="sparkfleet")
    command.add_to(top.add_subparsers())
    return top


def _parse(words: list[str]) -> argparse.Namespace:
    """Parse a command line, with a suggestion for a mistyped command or flag."""
    top = _parser_for(words)
    if not words:
        top.print_help(sys.stderr)
        raise SystemExit(2)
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
