"""sparkfleet gitops: one look at the repository and the fleet. See docs/gitops.md."""

import argparse
import fcntl
import http.client
import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...module_utils.contract.errors import HostError
from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import now
from ...module_utils.host.base import records, system
from ..cli import playbooks
from ..findings import BadInput
from ..runs import status
from ..tables import printable
from . import places
from .repository import Repository

LONGEST_PAUSE, MOST_UNSENT = 3600, 50
# `outcome` is that of `commit`: pending, good, bad or refused. `said` is the last text on each subject.
FRESH: Doc = {"commit": "", "outcome": "", "trusted": "", "good": "", "failures": 0, "retry_at": 0}
FRESH |= {"off": [], "said": {}, "unsent": []}
Launch = Callable[..., tuple[int, Doc]]


class Controller:
    def __init__(self, home: Path, launch: Launch) -> None:
        self.home, self.launch = home, launch
        self.settings = records.load(home / places.SETTINGS.name)
        self.state = json.loads(json.dumps(FRESH)) | records.load(home / "state.json")
        self.repository = Repository(home, *(self.settings[key] for key in ("repository", "branch", "signed")))

    def save(self, **changes: Any) -> None:
        self.state |= changes
        system.save(self.home / "state.json", {**self.state, "format": records.FORMAT})

    def tell(self, event: str, detail: str, commit: str = "", subject: str = "") -> None:
        """On a `subject`, the same thing is said only once in a row."""
        commit = commit or self.state["commit"]
        if subject and self.state["said"].get(subject) == detail:
            return
        print(text := printable(f"sparkfleet: {event}{f' at {commit[:7]}' if commit else ''}: {detail}"))
        message = {"event": event, "commit": commit, "controller": socket.gethostname(), "at": now()}
        # Slack reads text, and Discord a shorter content.
        unsent = [*self.state["unsent"], {**message, "text": text, "content": text[:1900]}][-MOST_UNSENT:]
        self.save(unsent=unsent, said=self.state["said"] | ({subject: detail} if subject else {}))

    def forget(self, *subjects: str) -> None:
        self.save(said={key: text for key, text in self.state["said"].items() if key not in subjects})

    def send(self) -> None:
        url = system.read(self.home / places.WEBHOOK.name)
        while url and self.state["unsent"]:
            headers = {"Content-Type": "application/json", "User-Agent": "sparkfleet"}
            request = urllib.request.Request(url, json.dumps(self.state["unsent"][0]).encode(), headers)
            try:
                urllib.request.urlopen(request, timeout=15).close()
            except (OSError, ValueError, http.client.HTTPException) as error:
                # Without the error's text, which can hold the URL.
                return print(
                    f"sparkfleet: the webhook failed ({getattr(error, 'code', type(error).__name__)}); it is kept"
                )
            self.save(unsent=self.state["unsent"][1:])
        self.save(unsent=[])

    def run(self, playbook: str, commit: str, **changes: Any) -> tuple[int, Doc]:
        self.repository.check_out(commit)
        try:
            code, outcome = self.launch(playbook, self.repository.folder, self.settings["inventory"], **changes)
        except BadInput as error:
            code, outcome = 2, {"errors": f"error: {error}"}
        return code, {**outcome, "errors": outcome.get("errors") or "see journalctl -t sparkfleet-gitops"}

    def back_off(self) -> None:
        pause = min(self.settings["interval_seconds"] * 2 ** min(self.state["failures"] + 1, 12), LONGEST_PAUSE)
        self.save(failures=self.state["failures"] + 1, retry_at=time.time() + pause)

    def roll_out(self, commit: str) -> None:
        if why := self.repository.refusal(commit, self.state["trusted"]):
            self.save(outcome="refused")
            return self.tell("refused", why)
        self.save(trusted=commit)
        code, outcome = self.run("deploy", commit, plan_locked=True)
        if code == 0:
            self.save(outcome="good", good=commit, failures=0, retry_at=0, off=outcome["off"])
            hosts = [
                f"{verb} {', '.join(outcome[key])}"
                for key, verb in (("switched", "changed"), ("off", "skipped"))
                if outcome[key]
            ]
            self.tell("deployed", f"{self.repository.subject(commit)} ({'; '.join(hosts) or 'no server changed'})")
        elif code == 2 or outcome.get("final"):
            self.save(outcome="bad", failures=0, retry_at=0)
            self.tell("failed", f"this commit will not be tried again.\n{outcome['errors']}")
        else:
            self.back_off()
            self.tell("retrying", f"this commit will be tried again.\n{outcome['errors']}", subject="rollout")

    def keep_up(self, good: str) -> None:
        """Hold the fleet to the last good commit. A later one may have revoked a key, so then nothing is published."""
        is_latest = good == self.state["trusted"]
        outcome = self.run("status", good, output=subprocess.DEVNULL)[1]
        hosts = outcome.get("hosts", {})
        found = {
            name: [each for each in status.drift(host) if is_latest or each != status.UNPUBLISHED]
            for name, host in hosts.items()
        }
        lines = [f"{name}: {each}" for name in found for each in found[name]]
        lines += [f"{name}: {host['why']}" for name, host in hosts.items() if host["state"] == "lost"]
        up = [name for name, host in hosts.items() if host["state"] == "up"]
        self.save(off=[name for name in self.state["off"] if name not in up or found[name]])
        if hosts and not lines:
            self.save(failures=0, retry_at=0)
            return self.forget("drift", "repair")
        self.tell("drift", "\n".join(lines) or outcome["errors"], good, subject="drift")
        repairs = self.settings["drift"] == "repair"
        due = [name for name in up if found[name] and (repairs or name in self.state["off"])]
        if due and time.time() >= self.state["retry_at"]:
            self.send()
            # Also after a success, or a fault that keeps returning would defeat the restart budget.
            self.back_off()
            limit = [name for name in up if repairs or name in due or hosts[name]["is_shared"]]
            code, outcome = self.run(
                "deploy", good, plan_locked=True, limit=",".join(limit), skip_tags=None if is_latest else "publish"
            )
            if code:
                return self.tell("unrepaired", outcome["errors"], good, subject="repair")
            self.tell("repaired", ", ".join(due), good)
            self.forget("drift", "repair")

    def look(self) -> None:
        try:
            head = self.repository.fetch()
            self.forget("git")
        except HostError as error:
            self.tell("unreachable", f"cannot fetch the repository. {error}", subject="git")
            head = self.state["commit"]
        if head != self.state["commit"]:
            self.save(commit=head, outcome="pending", failures=0, retry_at=0)
            self.forget("rollout", "drift", "repair")
        if self.state["outcome"] == "pending":
            if time.time() >= self.state["retry_at"]:
                self.roll_out(head)
        elif self.state["good"]:
            self.keep_up(self.state["good"])

    def upgrade(self) -> None:
        commit = self.state["good"]
        if self.repository.fetch() != commit:
            return self.tell("not upgraded", "the newest commit has not been deployed.")
        code, outcome = self.run("upgrade", commit)
        if pushed := self.repository.push_changes("Upgrade the images\n\nThe canaries passed their checks on them."):
            self.tell("upgraded", "the canaries passed, and the lock is pushed.", pushed)
        if code:
            self.tell("upgrade failed" if pushed else "not upgraded", outcome["errors"])


def _launch(playbook: str, folder: Path, inventory: str, output: int | None = None, **changes: Any) -> tuple[int, Doc]:
    parser = argparse.ArgumentParser()
    playbooks.add_host_options(parser)
    login = json.dumps({"ansible_user": places.USER, "ansible_ssh_private_key_file": str(places.KEY)})
    os.chdir(folder)
    return playbooks.launch(playbook, parser.parse_args(["-i", inventory, "-e", login]), output, **changes)


def main(options: argparse.Namespace) -> int:
    if not os.access(places.SETTINGS, os.R_OK) or Path.home() != places.HOME:
        raise BadInput("this is for the controller's timers. There, run `sudo systemctl start sparkfleet-gitops`.")
    fcntl.flock(os.open(places.HOME, os.O_RDONLY), fcntl.LOCK_EX)
    try:
        controller = Controller(places.HOME, _launch)
    except HostError as error:
        raise BadInput(str(error)) from None
    os.environ.update(controller.settings["environment"], ANSIBLE_PIPELINING="true", ANSIBLE_FORKS="50")
    if places.VAULT_PASSWORD.exists():
        os.environ["ANSIBLE_VAULT_PASSWORD_FILE"] = str(places.VAULT_PASSWORD)
    try:
        controller.upgrade() if options.upgrade else controller.look()
    except HostError as error:
        controller.tell("error", str(error), subject="error")
        return 1
    finally:
        controller.send()
    return 0
