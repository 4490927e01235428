"""The command sparkfleet. It exits 0 for success, 1 for a check that failed, and 2 for bad input."""

import argparse
import os
import sys
from importlib import metadata

from .. import kit
from ..findings import BadInput
from ..tables import printable
from . import examine, gitops, hosts, init, keys, measure, models, operating, pinning, plan, playbooks

# In the order of --help.
COMMANDS = [
    command
    for module in (init, plan, operating, hosts, pinning, gitops, models, measure, keys, examine)
    for command in module.COMMANDS
]


def _version() -> str:
    try:
        number = metadata.version("sparkfleet")
    except metadata.PackageNotFoundError:
        number = "(not installed)"
    return f"sparkfleet {number}, from {kit.ROOT}"


def parser() -> argparse.ArgumentParser:
    """Build the parser of all commands from their records."""
    top = argparse.ArgumentParser(prog="sparkfleet", description="Verified model endpoints on Sparks and RTX machines.")
    top.add_argument("--version", action="version", version=_version())
    commands = top.add_subparsers(metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_to(commands)
    return top


def main(argv: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = parser().parse_args(argv)
    handler = options.record.run or playbooks.run
    try:
        return int(handler(options))
    except BadInput as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has all that it wants, as with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
