"""sparkfleet completion, and the hosts and models that a shell is offered."""

import argparse
import contextlib
import io
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..findings import BadInput, Findings
from . import fleet_folder, inventory
from .record import Argument, Command, Topic

if TYPE_CHECKING:
    from .inventory import Inventory

# The arguments that take a host, and those that take a model.
_OF_HOSTS = ("hosts", "host", "limit")
_OF_MODELS = ("logs_model", "ask_model", "model")


def _completer(choose: "Callable[[Inventory], list[str]]") -> Callable[..., list[str]]:
    def complete(parsed_args: argparse.Namespace, **_: object) -> list[str]:
        """Offer nothing if the inventory cannot be read: a shell has no place for a message, or for a password."""
        options = argparse.Namespace(**{**vars(parsed_args), "ask_vault_pass": False, "limit": None, "hosts": []})
        if not options.inventory:
            fleet_folder.enter()
        with contextlib.suppress(BadInput), contextlib.redirect_stderr(io.StringIO()):
            return choose(inventory.read(options, Findings()))
        return []

    return complete


def _hosts(read: "Inventory") -> list[str]:
    return [*read.variables, *(name for name, members in read.groups.items() if members)]


def _models(read: "Inventory") -> list[str]:
    entries = [given.get("models") for given in read.variables.values()]
    return sorted({name for each in entries if isinstance(each, dict) for name in each})


def answer(parser: argparse.ArgumentParser, arguments: list[argparse.Action]) -> None:
    """Tell the shell that has asked what can come next, and exit."""
    import argcomplete

    for each in arguments:
        if each.dest in _OF_HOSTS or (each.dest in _OF_MODELS and each.metavar == "NAME"):
            each.completer = _completer(_hosts if each.dest in _OF_HOSTS else _models)  # type: ignore[attr-defined]
    argcomplete.autocomplete(parser)


def _print_script(options: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["sparkfleet"], shell=options.shell))
    return 0


COMMANDS = [
    Command(
        "completion",
        "print the script with which a shell completes commands, hosts and models",
        [Argument("shell", choices=["bash", "zsh", "fish"])],
        run=_print_script,
        topic=Topic.SET_UP,
        example='eval "$(sparkfleet completion bash)"   # in ~/.bashrc; for fish: sparkfleet completion fish | source',
    ),
]
