"""The commands that change hosts, and are a playbook each."""

import argparse
import sys

from .. import kit
from ..findings import BadInput, nearest
from . import playbooks
from .record import CHANGING, CHECK, HOSTS, LOCKED_HELP, Argument, Command, Handler, Topic

# Each role has a tag too.
_PHASE_TAGS = ("all", "plan", "prepare", "image", "weights", "switch", "publish")


def _confirmed(consequence: str) -> Handler:
    """Make a handler that runs the command's playbook only with --yes or --check."""

    def run(options: argparse.Namespace) -> int:
        if not (options.yes or options.check):
            raise BadInput(f"this {consequence}. Add --yes to go on, or --check to see what it would do.")
        return playbooks.run(options)

    return run


def _deploy(options: argparse.Namespace) -> int:
    """Run site.yml. Ansible would take a mistyped tag for nothing to do, and succeed."""
    tags = [*_PHASE_TAGS, *(path.parent.parent.name for path in kit.ROOT.glob("roles/*/tasks/apply.yml"))]
    for tag in map(str.strip, options.tags.split(",") if options.tags else []):
        if tag not in tags:
            advice = nearest(tag, tags, "docs/explanation/rollouts.md lists them.")
            raise BadInput(f"--tags has {tag}, which is no tag of site.yml. {advice}")
    return playbooks.run(options)


def _stop(options: argparse.Namespace) -> int:
    variables = options.record.variables(options)
    if sys.stdin.isatty() and sys.stdout.isatty() and not (options.yes or options.check):
        variables["stop_asks"] = True
    return playbooks.launch(options.record.playbook, playbooks.Flags.of(options), variables).status


_YES = Argument("--yes", action="store_true", help="confirm it")
_PINS = ["images", "models", "recipes"]
COMMANDS = [
    Command(
        "deploy",
        "run site.yml: bring every host to verified endpoints",
        [
            *CHANGING,
            Argument("--locked", variable="plan_locked", action="store_true", help=LOCKED_HELP),
            Argument("--diff", action="store_true", help="show each change to a file or a release"),
            Argument("-t", "--tags", metavar="TAGS", help="only these parts, such as stage or docker"),
            Argument("--skip-tags", metavar="TAGS"),
            Argument("-v", "--verbose", action="count", default=0, help="show Ansible's own output; repeat for more"),
        ],
        run=_deploy,
        playbook="site",
        topic=Topic.EVERY_DAY,
        example="sparkfleet deploy spark-03 --diff",
    ),
    Command(
        "upgrade",
        "pin the newest images, and keep them if the canaries pass",
        [*CHANGING, Argument("--what", variable="plan_upgrade", nargs="+", choices=_PINS, help="by default images")],
        playbook="upgrade",
        topic=Topic.EVERY_DAY,
        example="sparkfleet upgrade --check",
    ),
    Command(
        "rollback",
        "undo the latest rollout, and hold its hosts there",
        [*CHANGING, Argument("--to", variable="rollback_to", metavar="RELEASE", help="an id that `history` shows")],
        playbook="rollback",
        topic=Topic.TROUBLE,
        example="sparkfleet rollback spark-01 --check",
    ),
    Command(
        "unhold",
        "let held hosts follow the inventory again, from the next deploy",
        CHANGING,
        playbook="unhold",
        topic=Topic.TROUBLE,
        example="sparkfleet unhold && sparkfleet deploy",
    ),
    Command(
        "restart",
        "restart the servers: drained, canary first, and each verified before the next",
        CHANGING,
        playbook="restart",
        topic=Topic.TROUBLE,
        example="sparkfleet restart spark-01",
    ),
    Command(
        "unlock",
        "free the lock of a rollout that has died",
        CHANGING,
        playbook="unlock",
        topic=Topic.TROUBLE,
        example="sparkfleet unlock spark-01",
    ),
    Command(
        "stop",
        "drain and stop the servers, until they are started",
        [
            *CHANGING,
            Argument("--model", variable="stop_model", metavar="NAME", help="only this model on demand, for now"),
            Argument("--reason", variable="stop_reason", metavar="TEXT", help="for whoever reads `status`"),
            Argument("--yes", action="store_true", help="do not ask before stopping a model's last replica"),
        ],
        run=_stop,
        playbook="stop",
        topic=Topic.UPKEEP,
        example="sparkfleet stop spark-02 --reason 'new fan'",
    ),
    Command(
        "start",
        "start and verify the servers that are stopped or down",
        [*CHANGING, Argument("--model", variable="start_model", metavar="NAME", help="load this model on demand now")],
        playbook="start",
        topic=Topic.UPKEEP,
        example="sparkfleet start spark-02",
    ),
    Command(
        "reboot",
        "reboot the hosts: drained, canary first, and each verified before the next",
        [*CHANGING, _YES],
        run=_confirmed("reboots the hosts, with all else that runs on them"),
        playbook="reboot",
        topic=Topic.UPKEEP,
        example="sparkfleet reboot spark-01 --yes",
    ),
    Command(
        "update-os",
        "install the systems' updates, and reboot in the same way",
        [*CHANGING, _YES],
        run=_confirmed("updates the hosts' packages, which apt cannot undo, and reboots them"),
        playbook="update_os",
        topic=Topic.UPKEEP,
        example="sparkfleet update-os --yes",
    ),
    Command(
        "prune",
        "remove the images and weights of old releases",
        CHANGING,
        playbook="prune",
        topic=Topic.UPKEEP,
        example="sparkfleet prune spark-01",
    ),
    Command(
        "publish",
        "bring keys, routes and connectors up to date, and leave the models alone",
        CHANGING,
        playbook="publish",
        topic=Topic.CLIENTS,
        example="sparkfleet publish --check",
    ),
    Command(
        "controller",
        "set up the host that has sparkfleet_gitops, and its login on the others",
        [*HOSTS, CHECK],
        playbook="controller",
        topic=Topic.SET_UP,
        example="sparkfleet controller -K",
    ),
    Command(
        "uninstall",
        "remove sparkfleet's servers, and all that it fetched",
        [*CHANGING, _YES],
        run=_confirmed("stops the servers, and deletes their weights, images and history"),
        playbook="uninstall",
        topic=Topic.SET_UP,
        example="sparkfleet uninstall spark-03 --yes",
    ),
]
