"""sparkfleet gitops: one look at the repository and the fleet, for the controller's timers."""

import argparse
import fcntl
import json
import os
from pathlib import Path
from typing import Unpack

from ..findings import BadInput
from ..gitops import places
from ..gitops.loop import Controller, RunOptions
from ..runs.outcome import Outcome
from . import playbooks


def _launch(playbook: str, folder: Path, inventory: str, /, **options: Unpack[RunOptions]) -> tuple[int, Outcome]:
    parser = argparse.ArgumentParser()
    playbooks.add_host_options(parser)
    login = json.dumps({"ansible_user": places.USER, "ansible_ssh_private_key_file": str(places.KEY)})
    os.chdir(folder)
    return playbooks.launch(playbook, parser.parse_args(["-i", inventory, "-e", login]), **options)


def main(options: argparse.Namespace) -> int:
    if not os.access(places.SETTINGS, os.R_OK) or Path.home() != places.HOME:
        raise BadInput("this is for the controller's timers. There, run `sudo systemctl start sparkfleet-gitops`.")
    # The two timers, and an install, take turns. The kernel lets go when this process ends.
    fcntl.flock(os.open(places.HOME, os.O_RDONLY), fcntl.LOCK_EX)
    controller = Controller(places.HOME, _launch)
    os.environ.update(controller.settings["environment"], ANSIBLE_PIPELINING="true", ANSIBLE_FORKS="50")
    if places.VAULT_PASSWORD.exists():
        os.environ["ANSIBLE_VAULT_PASSWORD_FILE"] = str(places.VAULT_PASSWORD)
    return 0 if controller.act(options.upgrade) else 1
