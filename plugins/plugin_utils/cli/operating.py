"""The commands that are a playbook each."""

import argparse
import json
import subprocess

from ..findings import BadInput
from . import playbooks
from .record import CHECK, HOSTS, JSON, LOCKED_HELP, Argument, Command, Handler, OneOf, positive


def _status(options: argparse.Namespace) -> int:
    flags = playbooks.Flags.of(options)
    if options.watch:
        from . import watch

        return watch.main(options.record.playbook, flags, options.watch)
    if not options.json:
        return playbooks.run(options)
    status, told = playbooks.launch(options.record.playbook, flags, output=subprocess.DEVNULL)
    document = {"ok": told.get("ok", False), "hosts": told.get("hosts", {}), "findings": told.get("findings", [])}
    print(json.dumps(document, indent=1))
    return status


def _confirmed(consequence: str) -> Handler:
    """Make a handler that runs the command's playbook only with --yes or --check."""

    def run(options: argparse.Namespace) -> int:
        if not (options.yes or playbooks.Flags.of(options).check):
            raise BadInput(f"this {consequence}. Add --yes to go on.")
        return playbooks.run(options)

    return run


def _lines(variable: str) -> Argument:
    return Argument("-n", "--lines", variable=variable, type=positive, metavar="N")


_YES = Argument("--yes", action="store_true", help="confirm it")
COMMANDS = [
    Command(
        "deploy",
        "run site.yml: bring every host to verified endpoints",
        [*HOSTS, CHECK, Argument("--locked", variable="plan_locked", action="store_true", help=LOCKED_HELP)],
        playbook="site",
    ),
    Command(
        "publish",
        "bring keys, routes and connectors up to date, and leave the models alone",
        [*HOSTS, CHECK],
        playbook="publish",
    ),
    Command(
        "status",
        "show what each host runs, and how that differs from the inventory",
        [
            *HOSTS,
            OneOf(
                JSON,
                Argument(
                    "--watch", nargs="?", const=5, type=positive, metavar="SECONDS", help="a live view, until Ctrl-C"
                ),
            ),
        ],
        run=_status,
        playbook="status",
    ),
    Command(
        "controller",
        "set up the host that has sparkfleet_gitops, and its login on the others",
        HOSTS,
        playbook="controller",
    ),
    Command("doctor", "show the fleet's hardware, versions and problems, and change nothing", HOSTS, playbook="doctor"),
    Command(
        "ask",
        "put a question to each host's models",
        [
            *HOSTS,
            Argument(variable="ask_prompt", metavar="QUESTION"),
            Argument("--model", variable="ask_model", metavar="NAME"),
        ],
        playbook="ask",
    ),
    Command(
        "upgrade",
        "pin the newest images, and keep them if the canaries pass",
        [
            *HOSTS,
            CHECK,
            Argument(
                "--what",
                variable="plan_upgrade",
                nargs="+",
                choices=["images", "models", "recipes"],
                help="by default images",
            ),
        ],
        playbook="upgrade",
    ),
    Command("rollback", "undo the latest rollout, and hold its hosts there", [*HOSTS, CHECK], playbook="rollback"),
    Command("unhold", "let held hosts follow the inventory again", HOSTS, playbook="unhold"),
    Command("history", "show who deployed what", [*HOSTS, _lines("history_lines")], playbook="history"),
    Command(
        "logs",
        "show the servers' logs",
        [
            *HOSTS,
            Argument("--model", variable="logs_model", metavar="NAME"),
            _lines("logs_lines"),
            Argument("--failed", variable="logs_failed", action="store_true", help="also quarantined releases"),
        ],
        playbook="logs",
    ),
    Command("stop", "stop the servers until they are started", HOSTS, playbook="stop"),
    Command("start", "start and verify stopped servers", HOSTS, playbook="start"),
    Command(
        "reboot",
        "reboot the hosts: drained, canary first, and each verified before the next",
        [*HOSTS, CHECK, _YES],
        run=_confirmed("reboots every host, with all else that runs on it. --check shows the order"),
        playbook="reboot",
    ),
    Command(
        "update-os",
        "install the systems' updates and reboot: drained, canary first, and each verified before the next",
        [*HOSTS, CHECK, _YES],
        run=_confirmed("updates every host's packages, which apt cannot undo, and reboots it. --check shows the order"),
        playbook="update_os",
    ),
    Command("prune", "remove the images and weights of old releases", HOSTS, playbook="prune"),
    Command("unlock", "free the lock of a rollout that has died", HOSTS, playbook="unlock"),
    Command(
        "uninstall",
        "remove sparkfleet's servers, and all that it fetched",
        [*HOSTS, _YES],
        run=_confirmed("stops the servers, and deletes their weights, images and history"),
        playbook="uninstall",
    ),
]
