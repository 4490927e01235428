"""Decides what the controller does at one look at the repository and the fleet. See docs/how-to/gitops.md."""

import socket
import subprocess
import time
from pathlib import Path
from typing import Protocol, TypedDict, Unpack

from ...module_utils import webhook
from ...module_utils.contract.services import Verdict
from ...module_utils.contract.units import now
from ..findings import BadInput
from ..runs import status
from ..runs.outcome import Outcome
from ..runs.status import HostStatus, Presence
from ..runs.terms import Verb
from ..tables import printable
from . import pins, places, stored
from .repository import GitError, Repository
from .stored import ControllerState, Event, Message, OnDrift, Topic

LONGEST_PAUSE, MOST_UNSENT = 3600, 50
# Discord refuses more than 2,000 characters.
_SHORT_TEXT = 1900
# The command's exit status for a wrong inventory.
_BAD_INPUT = 2


class RunOptions(TypedDict, total=False):
    """How a run differs from the plain command's."""

    plan_locked: bool
    # Whom the hosts' histories are to name.
    by: str
    limit: str
    skip_tags: str | None
    # Where its standard output goes.
    output: int


class Launch(Protocol):
    def __call__(
        self, playbook: str, folder: Path, inventory: str, /, **options: Unpack[RunOptions]
    ) -> tuple[int, Outcome]:
        """Run a playbook in the clone. Return the command's exit status, and what the run said of itself."""


def _errors(outcome: Outcome) -> str:
    return outcome.get("errors") or "see journalctl -t sparkfleet-gitops"


def _with_warnings(text: str, outcome: Outcome) -> str:
    """Add a run's warnings to its event, since nobody reads an unattended run's report."""
    return "\n".join([text, *(f"warning: {each}" for each in outcome.get("warnings", []))])


def _what_changed(outcome: Outcome) -> str:
    verbs = {"changed": outcome.get("switched"), "skipped": outcome.get("off"), "waiting": outcome.get("waiting")}
    verbs["did not reach"] = list(outcome.get("blocked", {}))
    return "; ".join(f"{verb} {', '.join(hosts)}" for verb, hosts in verbs.items() if hosts) or "no server changed"


def _drift(hosts: dict[str, HostStatus], may_publish: bool) -> dict[str, list[str]]:
    """Return the differences of each host that has any."""
    found = {}
    for name, host in hosts.items():
        if differences := [each for each in status.drift(host) if may_publish or each != status.UNPUBLISHED]:
            found[name] = differences
    return found


def _would_change(host: HostStatus) -> bool:
    return any(model["action"] == Verb.CHANGED for model in host["models"].values())


def _complaints(hosts: dict[str, HostStatus], drift: dict[str, list[str]]) -> str:
    lines = [f"{name}: {each}" for name, differences in drift.items() for each in differences]
    lines += [f"{name}: {host['why']}" for name, host in hosts.items() if host["state"] == Presence.LOST]
    return "\n".join(lines)


class Controller:
    def __init__(self, home: Path, launch: Launch) -> None:
        self.home, self.launch = home, launch
        self.settings, self.state = stored.load_settings(home), stored.load_state(home)
        self.repository = Repository(
            home, self.settings["repository"], self.settings["branch"], self.settings["signed"]
        )

    def save(self, **changes: Unpack[ControllerState]) -> None:
        self.state.update(changes)
        stored.save_state(self.home, self.state)

    def tell(self, event: Event, detail: str, commit: str = "", topic: Topic | None = None) -> None:
        """Log an event, and keep it for the webhook. On a `topic`, the same thing is told only once in a row."""
        if topic:
            if self.state["said"].get(topic) == detail:
                return
            self.state["said"][topic] = detail
        commit = commit or self.state["commit"]
        where = f" at {commit[:7]}" if commit else ""
        text = printable(f"sparkfleet: {event}{where}: {detail}")
        print(text)
        message = Message(
            event=event, commit=commit, controller=socket.gethostname(), at=now(), text=text, content=text[:_SHORT_TEXT]
        )
        self.save(unsent=[*self.state["unsent"], message][-MOST_UNSENT:])

    def forget(self, *topics: Topic) -> None:
        """End these troubles, so that they are told if they come back."""
        self.save(said={topic: text for topic, text in self.state["said"].items() if topic not in topics})

    def send(self) -> None:
        """Post the events that are kept, in order, up to the first that fails."""
        url = stored.read_optional(self.home / places.WEBHOOK.name)
        while url and self.state["unsent"]:
            if why := webhook.post(url, self.state["unsent"][0]):
                print(f"sparkfleet: the webhook failed ({why}); it is kept")
                return
            self.save(unsent=self.state["unsent"][1:])
        self.save(unsent=[])

    def run(self, playbook: str, commit: str, **options: Unpack[RunOptions]) -> tuple[int, Outcome]:
        self.repository.check_out(commit)
        try:
            return self.launch(playbook, self.repository.folder, self.settings["inventory"], **options)
        except BadInput as error:
            return _BAD_INPUT, Outcome(errors=f"error: {error}")

    @property
    def may_try(self) -> bool:
        return time.time() >= self.state["retry_at"]

    def back_off(self) -> None:
        """Double the pause before the next try."""
        failures = self.state["failures"] + 1
        pause = min(self.settings["interval_seconds"] * 2 ** min(failures, 12), LONGEST_PAUSE)
        self.save(failures=failures, retry_at=time.time() + pause)

    def roll_out(self, commit: str) -> None:
        """Deploy a new commit, and record whether it is worth another try."""
        if why := self.repository.refusal(commit, self.state["trusted"]):
            self.save(outcome=Verdict.REFUSED, why=why)
            self.tell(Event.REFUSED, why)
            return
        self.save(trusted=commit)
        code, outcome = self.run("deploy", commit, plan_locked=True, by=self.repository.author(commit))
        if code == 0:
            blocked = outcome.get("blocked", {})
            self.save(outcome=Verdict.GOOD, good=commit, failures=0, retry_at=0)
            self.save(off=[*outcome.get("off", []), *blocked], waiting=outcome.get("waiting", []))
            self.forget(Topic.ROLLOUT)
            summary = "\n".join([f"{self.repository.subject(commit)} ({_what_changed(outcome)})", *blocked.values()])
            self.tell(Event.HELD_BACK if blocked else Event.DEPLOYED, _with_warnings(summary, outcome))
        elif code == _BAD_INPUT or outcome.get("final"):
            self.save(outcome=Verdict.BAD, why=_errors(outcome), failures=0, retry_at=0)
            self.tell(Event.FAILED, f"this commit will not be tried again.\n{_errors(outcome)}")
        else:
            self.back_off()
            self.tell(Event.RETRYING, f"this commit will be tried again.\n{_errors(outcome)}", topic=Topic.ROLLOUT)

    @property
    def may_publish(self) -> bool:
        """Whether the last good commit is the latest that was read. A later one may have revoked a key."""
        return self.state["good"] == self.state["trusted"]

    def deploy_again(self, hosts: list[str]) -> tuple[int, Outcome]:
        """Deploy the last good commit to these hosts."""
        skipped = None if self.may_publish else "publish"
        good, limit = self.state["good"], ",".join(hosts)
        return self.run(
            "deploy", good, plan_locked=True, limit=limit, skip_tags=skipped, by=self.repository.author(good)
        )

    def put_lock_back(self, outcome: Outcome) -> bool:
        """Push a lock file without the images that hosts have given up, and say whether there were any."""
        if self.state["good"] != self.state["commit"] or "folder" not in outcome:
            return False  # it could not be pushed on top of a later commit that failed
        if not (reasons := pins.put_back(Path(outcome["folder"]), outcome.get("hosts", {}))):
            return False
        why = printable("\n".join(reasons))
        pushed = self.repository.push_changes(f"Put the images back\n\n{why}")
        self.tell(Event.PUT_BACK, f"the lock file has the earlier images again, and is pushed.\n{why}", pushed)
        return True

    def carry_on(self, hosts: dict[str, HostStatus]) -> bool:
        """Deploy to the hosts whose canary's time is over, and say whether there were any. That is no repair."""
        up = {name: host for name, host in hosts.items() if host["state"] == Presence.UP}
        due = [name for name in self.state["waiting"] if name in up and _would_change(up[name])]
        if not due or not self.may_try:
            return False
        limit = [name for name, host in up.items() if name in due or host["is_shared"]]
        code, outcome = self.deploy_again(limit)
        if code:
            self.back_off()
            self.tell(Event.UNREPAIRED, _errors(outcome), self.state["good"], Topic.REPAIR)
            return True
        self.save(waiting=[name for name in self.state["waiting"] if name not in outcome.get("switched", [])])
        summary = f"the canary's time is over ({_what_changed(outcome)})"
        self.tell(Event.DEPLOYED, _with_warnings(summary, outcome), self.state["good"])
        return True

    def keep_up(self) -> None:
        """Compare the fleet with the last good commit, tell of any drift, and repair what is due."""
        outcome = self.run("status", self.state["good"], output=subprocess.DEVNULL)[1]
        hosts = outcome.get("hosts", {})
        if self.put_lock_back(outcome) or self.carry_on(hosts):
            return
        drift = _drift(hosts, self.may_publish)
        up = {name: host for name, host in hosts.items() if host["state"] == Presence.UP}
        self.save(off=[name for name in self.state["off"] if name not in up or name in drift])
        complaints = _complaints(hosts, drift)
        if hosts and not complaints:
            self.save(failures=0, retry_at=0)
            self.forget(Topic.DRIFT, Topic.REPAIR)
            return
        self.tell(Event.DRIFT, complaints or _errors(outcome), self.state["good"], Topic.DRIFT)
        if self.may_try:
            self.repair(up, drift)

    def repair(self, up: dict[str, HostStatus], drift: dict[str, list[str]]) -> None:
        """Deploy the last good commit again. Where drift is only reported, only hosts that were off catch up."""
        good, repairs_all = self.state["good"], self.settings["drift"] == OnDrift.REPAIR
        chosen = list(up) if repairs_all else self.state["off"]
        due = [name for name in up if name in drift and name in chosen]
        if not due:
            return
        self.send()
        # Also after a success, or a fault that keeps returning would defeat the restart budget.
        self.back_off()
        limit = [name for name, host in up.items() if repairs_all or name in due or host["is_shared"]]
        code, outcome = self.deploy_again(limit)
        if code:
            self.tell(Event.UNREPAIRED, _errors(outcome), good, Topic.REPAIR)
            return
        self.tell(Event.REPAIRED, _with_warnings(", ".join(due), outcome), good)
        self.forget(Topic.DRIFT, Topic.REPAIR)

    def look(self) -> None:
        """Deploy the newest commit if it is new, and else watch the fleet."""
        try:
            head = self.repository.fetch()
            self.forget(Topic.GIT)
        except GitError as error:
            self.tell(Event.UNREACHABLE, f"cannot fetch the repository. {error}", topic=Topic.GIT)
            head = self.state["commit"]
        if head != self.state["commit"]:
            self.save(commit=head, outcome=Verdict.PENDING, failures=0, retry_at=0)
            self.forget(Topic.ROLLOUT, Topic.DRIFT, Topic.REPAIR)
        if self.state["outcome"] == Verdict.PENDING:
            if self.may_try:
                self.roll_out(head)
        elif self.state["good"]:
            self.keep_up()

    def upgrade(self) -> None:
        """Try the newest images, and push the lock file if the canaries pass."""
        commit = self.state["good"]
        if self.repository.fetch() != commit:
            self.tell(Event.NOT_UPGRADED, "the newest commit has not been deployed.")
            return
        code, outcome = self.run("upgrade", commit)
        if pushed := self.repository.push_changes("Upgrade the images\n\nThe canaries passed their checks on them."):
            self.tell(Event.UPGRADED, _with_warnings("the canaries passed, and the lock is pushed.", outcome), pushed)
        if code:
            self.tell(Event.UPGRADE_FAILED if pushed else Event.NOT_UPGRADED, _errors(outcome))

    def act(self, upgrade: bool) -> bool:
        """Do one timer's work, and post its events. Return whether it could be done."""
        try:
            if upgrade:
                self.upgrade()
            else:
                self.look()
            self.forget(Topic.ERROR)
        except (GitError, BadInput) as error:
            self.tell(Event.ERROR, str(error), topic=Topic.ERROR)
            return False
        finally:
            self.send()
        return True
