"""The record by which a command is declared, and the arguments that many commands share.

A module that declares commands is imported at every start. So it imports Ansible, pydantic and the planner only inside
its handlers. Ansible also reads its settings when it is imported, which must come after a handler has set them.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...module_utils.contract.words import FreeForm, Word

# Takes the parsed arguments, and returns the exit status. `options.record` is the command's own record.
Handler = Callable[[argparse.Namespace], int]


class Topic(Word):
    """The groups of commands in --help, in their order."""

    EVERY_DAY = "Every day"
    TROUBLE = "When something is wrong"
    UPKEEP = "Looking after hosts"
    CLIENTS = "Clients"
    MODELS = "Choosing and measuring models"
    SET_UP = "Setting up"


class Argument:
    """One flag or positional argument, given as for argparse's `add_argument`.

    With a `variable`, its value reaches the command's playbook under that name.
    """

    def __init__(self, *names: str, variable: str = "", **settings: object) -> None:
        self.names, self.variable = names, variable
        self.settings: FreeForm = settings

    def add_to(self, parser: argparse._ActionsContainer) -> None:
        if not self.variable:
            parser.add_argument(*self.names, **self.settings)
        else:
            # With no names, argparse takes it as positional.
            parser.add_argument(*self.names, dest=self.variable, **self.settings)


class OneOf:
    """Flags of which at most one may be given."""

    def __init__(self, *arguments: Argument) -> None:
        self.arguments = arguments

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        group = parser.add_mutually_exclusive_group()
        for argument in self.arguments:
            argument.add_to(group)


@dataclass(frozen=True)
class Command:
    """All that `sparkfleet` knows of one command."""

    name: str
    help: str
    arguments: Sequence[Argument | OneOf] = ()
    # Without one, the command runs its playbook and does no more.
    run: Handler | None = None
    # Its name in playbooks/.
    playbook: str = ""
    # Commands below it, as in `key add`.
    actions: Sequence["Command"] = ()
    topic: Topic = Topic.SET_UP
    example: str = ""

    def variables(self, options: argparse.Namespace) -> FreeForm:
        """Return the playbook's variables for which the user gave a value."""
        names = []
        for each in self.arguments:
            names += [argument.variable for argument in (each.arguments if isinstance(each, OneOf) else [each])]
        return {name: getattr(options, name) for name in names if name and getattr(options, name)}

    def add_to(self, commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
        parser = commands.add_parser(
            self.name,
            help=self.help,
            description=f"{self.help[0].upper()}{self.help[1:]}.",
            epilog=f"example:\n  {self.example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for argument in self.arguments:
            argument.add_to(parser)
        parser.set_defaults(record=self, flags=[name for action in parser._actions for name in action.option_strings])
        if self.actions:
            below = parser.add_subparsers(dest="action", required=True)
            for action in self.actions:
                action.add_to(below)


def positive(text: str) -> int:
    """Parse an argument that is a count."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


# For a command that reads the inventory, and for one that also logs in to hosts.
INVENTORY = (
    Argument("-i", "--inventory", action="append", metavar="INV", help="by default that of ansible.cfg"),
    Argument("-l", "--limit", metavar="HOSTS", help="only these hosts or groups, as for Ansible"),
    Argument("-e", "--extra-vars", action="append", default=[], metavar="VARS", help="NAME=VALUE, or @FILE"),
    Argument(
        "-J", "--ask-vault-pass", "--ask-vault-password", action="store_true", help="ask for the vault's password"
    ),
    Argument("--vault-password-file", action="append", default=[], metavar="FILE", help="a file with that password"),
    Argument("--vault-id", action="append", default=[], metavar="ID", help="as for Ansible"),
)
HOSTS = (*INVENTORY, Argument("-K", "--ask-become-pass", action="store_true", help="ask for the sudo password"))
CHOSEN_HOSTS = (Argument("hosts", nargs="*", metavar="HOST", help="hosts or groups; by default all"), *HOSTS)
JSON = Argument("--json", action="store_true", help="print JSON alone")
CHECK = Argument("--check", action="store_true", help="show what would change, and change nothing")
CHANGING = (*CHOSEN_HOSTS, CHECK)
LOCKED_HELP = "refuse to go on if sparkfleet.lock lacks a pin"
