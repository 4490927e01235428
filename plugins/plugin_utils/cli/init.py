"""sparkfleet init."""

import argparse
import re
import socket
from pathlib import Path

from .. import kit
from ..findings import BadInput
from .record import Argument, Command, OneOf, Topic

FILES = {
    "inventory/hosts.yml": "hosts.yml",
    "ansible.cfg": "ansible.cfg",
    "site.yml": "site.yml",
    ".gitignore": "gitignore",
    ".github/workflows/plan.yml": "plan.yml",
    ".github/workflows/rollout.yml": "rollout.yml",
}


def main(options: argparse.Namespace) -> int:
    """Write a new fleet's files, unless the folder has one already."""
    folder, host, local = options.folder, options.host, options.local
    if not (match := re.fullmatch(r"(?:([\w.-]+)@)?(\w[\w.-]*)", socket.gethostname() if local else host)):
        raise BadInput("--host must be a name or an IPv4 address, with USER@ before it if you wish.")
    if taken := [name for name in FILES if name != ".gitignore" and (folder / name).exists()]:
        raise BadInput(f"{folder} already has {', '.join(taken)}, and nothing was written. Choose another folder.")
    if bool(options.upgrade_schedule) != bool(options.repository):
        raise BadInput("--upgrade-schedule and --repository go together: a controller pushes each upgrade there.")
    values = {"user": match[1], "host": match[2], "local": local}
    values |= {"schedule": options.upgrade_schedule, "repository": options.repository}
    try:
        for name, template in FILES.items():
            if not (path := folder / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(kit.render(f"init/{template}.j2", **values))
    except OSError as error:
        raise BadInput(f"cannot write {error.filename}: {error.strerror}.") from None
    print(f"Wrote {folder / 'inventory/hosts.yml'}. List your hosts there, and then, in {folder}:")
    print("  sparkfleet plan -K             # what each host would run")
    print("  ansible-playbook site.yml -K   # deploy; -K asks for the sudo password")
    print("For secrets in Ansible Vault, put a password in .vault-password, which Git ignores: see ansible.cfg.")
    if options.upgrade_schedule:
        print("  sparkfleet controller -K       # once the folder is pushed; then it upgrades by itself")
    return 0


COMMANDS = [
    Command(
        "init",
        "write a fleet repository to edit",
        [
            Argument("folder", metavar="DIR", type=Path),
            OneOf(
                Argument("--host", metavar="[USER@]HOST", default="spark-01", help="the first host, as for ssh"),
                Argument("--local", action="store_true", help="the first host is this machine"),
            ),
            Argument("--upgrade-schedule", metavar="WHEN", help="take new nightlies unattended, such as `Mon 03:00`"),
            Argument("--repository", metavar="URL", help="with that, the Git repository that will hold this folder"),
        ],
        run=main,
        topic=Topic.SET_UP,
        example="sparkfleet init fleet --host me@spark-01",
    ),
]
