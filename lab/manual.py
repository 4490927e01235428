"""make transcripts: runs the manual's tutorials and how-to pages on three simulated Sparks, and records their output.

The pages say nothing of the lab. Wrappers lead `ssh you@spark-01` to a lab host, and one more file of variables
makes the lab's registry and hub stand in for the public ones.
"""

import re
import socket
import sys
from contextlib import closing
from pathlib import Path

import yaml

from . import engine, engines, fleet, transcript, weights
from .common import HUB, REGISTRY, ROOT, STATE, run, say
from .user import PROGRAMS, Lab, environment

# Each goes on from the fleet that the one before has left.
PAGES = [
    *("tutorials/one-spark", "tutorials/team", "how-to/runbook", "how-to/after-a-rollback", "how-to/maintenance"),
    *("how-to/clients", "how-to/change-a-model", "how-to/hooks", "how-to/own-ansible", "how-to/bench"),
    *("how-to/images", "how-to/on-demand", "how-to/free-disk-space", "how-to/add-a-host", "how-to/choose-a-model"),
]
HOME = STATE / "home"
# The warning that the stand-in image has no parser to ask, and the long line with which every report ends.
_LEFT_OUT = re.compile(r"(?m)^warning: .*parser.*\n|^\nTry .*\n  sudo curl .*\n")


def _prepare_hosts(lab: Lab, addresses: dict[str, str]) -> None:
    names = "".join(f"{address} {name}\n" for name, address in addresses.items())
    for host in lab.hosts:
        host.sh("useradd -m -p '*' you && cp -r ~lab/.ssh ~you && chown -R you ~you")
        host.write("/etc/sudoers.d/you", "you ALL=(ALL) NOPASSWD: ALL\n")
        host.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /srv/apt/wheels\n")
        host.sh(f"printf '{names}' >> /etc/hosts")


def _prepare_home(lab: Lab, addresses: dict[str, str]) -> None:
    (HOME / "bin").mkdir(parents=True)
    config = "".join(f"Host {name}\nHostName {address}\n" for name, address in addresses.items())
    config += f"Host *\nIdentityFile {STATE}/key\nIdentitiesOnly yes\nLogLevel ERROR\n"
    (HOME / "ssh_config").write_text(config + "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n")
    for program in ("ssh", "scp", "sftp"):
        (HOME / "bin" / program).write_text(f'#!/bin/sh\nexec /usr/bin/{program} -F {HOME}/ssh_config "$@"\n')
        (HOME / "bin" / program).chmod(0o755)
    (HOME / ".curlrc").write_text(f'noproxy = "*"\nresolve = spark-01:4000:{addresses["spark-01"]}\n')
    (HOME / ".gitconfig").write_text("[user]\nname = you\nemail = you@example.org\n")
    own = {name: value for name, value in lab.inventory["all"]["vars"].items() if name.startswith("sparkfleet_")}
    own["sparkfleet_registries"]["docker.io"] = {"mirrors": [REGISTRY]}
    own["sparkfleet_address"] = f"{{{{ {addresses}[inventory_hostname] }}}}"
    (folder := HOME / "fleet/inventory/group_vars/all").mkdir(parents=True)
    (folder / "lab.yml").write_text(yaml.safe_dump(own))


def prepare(lab: Lab) -> None:
    addresses = {host.name.replace("lab", "spark"): host.address for host in lab.hosts}
    engines.publish(engine.start(), "fake", "vllm/vllm-openai:nightly")
    for model in ("nvidia/Qwen3.6-35B-A3B-NVFP4", "Qwen/Qwen3-8B", "Qwen/Qwen3-14B"):
        weights.publish_filler(model)
    run(PROGRAMS / "ansible-playbook", "-i", fleet.INVENTORY, ROOT / "molecule/controller/prepare.yml")
    _prepare_hosts(lab, addresses)
    _prepare_home(lab, addresses)


def _tidy(output: str) -> str:
    output = re.sub(r"(ssh-ed25519 \w{6})\S+", r"\1...", _LEFT_OUT.sub("", output))
    return output.replace(str(HOME), "~").replace(f"@{socket.gethostname()}", "@laptop")


def path_of(page: str) -> Path:
    return ROOT / f"docs/{page}.md"


def play(page: str) -> tuple[str, list[str]]:
    """Run a page. Returns it with fresh output, and what it shows that is no longer so."""
    own = environment(HOME=str(HOME), USER="you", LOGNAME="you", PATH=f"{HOME}/bin:{PROGRAMS}:/usr/bin:/bin")
    own |= {"GIT_CEILING_DIRECTORIES": str(HOME), "HF_ENDPOINT": HUB}
    with closing(transcript.Shell(HOME if page == PAGES[0] else HOME / "fleet", own)) as shell:
        return transcript.play(path_of(page).read_text(), shell, _tidy)


def main(pages: list[str]) -> None:
    """Record all pages on a fresh lab, or go on with the named ones on the lab that is up."""
    if not pages:
        fleet.up(["dgx-spark"] * 3, "fake")
        prepare(Lab())
    for page in pages or PAGES:
        say(page)
        path_of(page).write_text(play(page)[0])


if __name__ == "__main__":
    main(sys.argv[1:])
