"""sparkfleet gitops: one look at the repository and the fleet, for the controller's timers."""

import argparse
import fcntl
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ..findings import BadInput
from ..gitops import places
from ..runs.terms import BY_VARIABLE
from . import playbooks
from .record import Argument, Command, Topic

if TYPE_CHECKING:
    from ..gitops.loop import RunOptions


def _launch(playbook: str, folder: Path, inventory: str, /, **options: "Unpack[RunOptions]") -> playbooks.Ended:
    """Run the playbook of the command of that name, in the repository and with the controller's own login."""
    login = json.dumps({"ansible_user": places.USER, "ansible_ssh_private_key_file": str(places.KEY)})
    flags = playbooks.Flags([inventory], [login], limit=options.get("limit"), skip_tags=options.get("skip_tags"))
    variables = {"plan_locked": True} if options.get("plan_locked") else {}
    os.chdir(folder)
    os.environ[BY_VARIABLE] = options.get("by", "the controller")
    return playbooks.launch("site" if playbook == "deploy" else playbook, flags, variables, options.get("output"))


def main(options: argparse.Namespace) -> int:
    """Take one step of the controller's loop."""
    from ..gitops.loop import Controller

    if not os.access(places.SETTINGS, os.R_OK) or Path.home() != places.HOME:
        raise BadInput("this is for the controller's timers. There, run `sudo systemctl start sparkfleet-gitops`.")
    # The two timers, and an install, take turns. The kernel lets go when this process ends.
    fcntl.flock(os.open(places.HOME, os.O_RDONLY), fcntl.LOCK_EX)
    controller = Controller(places.HOME, _launch)
    os.environ.update(controller.settings["environment"], ANSIBLE_PIPELINING="true", ANSIBLE_FORKS="50")
    if places.VAULT_PASSWORD.exists():
        os.environ["ANSIBLE_VAULT_PASSWORD_FILE"] = str(places.VAULT_PASSWORD)
    return 0 if controller.act(options.upgrade) else 1


COMMANDS = [
    Command(
        "gitops",
        "one look at the repository and the fleet (for the controller's timers)",
        [Argument("--upgrade", action="store_true", help="try the newest images, and push the lock if they pass")],
        run=main,
        topic=Topic.SET_UP,
        example="sudo systemctl start sparkfleet-gitops   # on the controller, which runs this",
    ),
]
